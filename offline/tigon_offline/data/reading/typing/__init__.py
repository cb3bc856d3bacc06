"""Step 5: from cells to IDs, times, numbers, lists and vectors."""
