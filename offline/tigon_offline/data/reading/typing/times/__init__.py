"""Times in any usual spelling, as Unix microseconds. Polars does the parsing."""
