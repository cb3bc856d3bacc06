"""Finds, converts and chooses sentence encoders."""
