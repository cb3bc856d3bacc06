"""Turns a trained network into a bundle."""
