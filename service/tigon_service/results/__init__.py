"""What lists earned: their IDs, the credit of events, and the reports."""
