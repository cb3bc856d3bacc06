"""Step 1: from a path or a frame to a `Table`, whatever its packing, encoding and format."""
