"""The third stage: what is known about each candidate, as named columns."""
