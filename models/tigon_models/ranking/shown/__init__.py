"""What shown lists add to a score."""
