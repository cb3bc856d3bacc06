"""What users did: where it is kept, and how each worker follows it."""
