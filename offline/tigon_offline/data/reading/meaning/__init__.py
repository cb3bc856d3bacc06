"""What each row means: its kind, its rating, and whether it was a customer's doing at all."""
