"""From a log to a bundle: reading, tokenizing, training, evaluation and export."""
