"""A whole store as one file of JSON lines, and the way back."""
