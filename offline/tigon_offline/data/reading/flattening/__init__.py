"""Step 2: from nested records, and rows of properties, to one flat row for each thing."""
