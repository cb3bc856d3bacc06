"""Where a model directory is kept: on a disk, or in a bucket."""
