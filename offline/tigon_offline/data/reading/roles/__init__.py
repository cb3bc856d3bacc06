"""Step 3: which column is the user, the item, the time, a text or a field."""
