"""Connections to SQLite and Redis, for the item store and the event store alike."""
