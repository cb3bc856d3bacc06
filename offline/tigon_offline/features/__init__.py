"""What a model knows of each item before training: its embedding and its fields."""
