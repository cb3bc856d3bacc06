"""Logs and catalogues: read, fetched or simulated, and split."""
