"""Tiny models, trained on the simulated shop, whose habits are the planted answers."""

from tigon_models.directory import ModelDirectory
from tigon_models.ranker import Ranker

TINY = {
    "text.encoder": "hashed",
    "threads": 1,
    "history": 8,
    "network.width": 32,
    "network.layers": 1,
    "network.heads": 2,
    "network.head_width": 16,
    "network.feed_forward": 64,
    "network.input_dropout": 0.1,
    "network.dropout": 0.0,
    "training.batch_size": 256,
    "training.steps": 200,
    "training.learning_rate": 0.01,
}


def train_tiny(events, items, out, settings=None, **options):
    import tigon

    return tigon.train(
        events, items, out=out, settings=TINY | (settings or {}), quiet=True, **options
    )


def open_ranker(directory, **options):
    return Ranker(ModelDirectory(directory).open(), **options)
