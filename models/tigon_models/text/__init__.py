"""From an item's attributes to its text embedding."""
