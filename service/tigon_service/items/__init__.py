"""Changes to the catalogue, and the stores that keep them."""
