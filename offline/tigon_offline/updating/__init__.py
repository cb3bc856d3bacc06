"""Updates: brief training that starts from the current version."""
