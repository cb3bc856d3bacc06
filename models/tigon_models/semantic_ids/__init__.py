"""Items' codes: how a new item gets them, and the trie that the beam walks."""
