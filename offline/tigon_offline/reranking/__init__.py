"""Fits the hybrid mode's scorer."""
