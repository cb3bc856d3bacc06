"""Scores on the lists that a site really showed."""
