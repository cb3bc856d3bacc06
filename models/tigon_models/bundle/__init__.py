"""A trained version on disk, and the directory that holds the versions."""
