"""Where registered items, edits and deletions are kept, and each worker's copy of them."""
