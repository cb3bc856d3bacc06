"""Fits a network to a log."""
