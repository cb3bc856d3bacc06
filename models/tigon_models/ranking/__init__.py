"""From a query and a network's outputs to a ranked list."""
