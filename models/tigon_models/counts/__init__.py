"""What the events say about each item: popularity, trends and co-occurrence."""
