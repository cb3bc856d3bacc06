"""What the compiled modules build on: vector arithmetic, and containers that need no GIL."""
