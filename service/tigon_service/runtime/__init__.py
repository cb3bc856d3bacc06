"""The processes of a running service."""
