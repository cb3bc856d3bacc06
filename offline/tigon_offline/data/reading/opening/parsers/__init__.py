"""The text formats."""
