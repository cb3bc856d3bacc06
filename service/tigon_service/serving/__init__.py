"""One worker: its model version and the queue in front of it."""
