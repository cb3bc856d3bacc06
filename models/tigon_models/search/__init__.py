"""Dense search: exact, in 8 bits, approximate, and on a GPU."""
