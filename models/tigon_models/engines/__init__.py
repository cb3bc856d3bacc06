"""Runtimes that execute a trained network."""
