"""Step 4: what a row leaves blank, because another row or column says it."""
