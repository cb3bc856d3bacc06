"""S3 and its like: URLs, a client, locks, and the files that a URL names."""
