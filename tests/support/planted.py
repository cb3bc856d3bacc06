"""Logs with planted answers, and tiny models of them."""

import json
import shutil
from types import SimpleNamespace

import numpy as np

from tigon_models.bundle.directory import ModelDirectory
from tigon_models.catalogue.items import ItemRecord
from tigon_models.counts.events import NO_ITEM, WINDOW, CountedEvents
from tigon_models.query import Query
from tigon_models.ranker import Ranker
from tigon_models.timestamps import DAY, MINUTE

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
    "ranking.examples": 100,
    "ranking.gate_visits": 60,
}
FITTED = {"ranking.examples": 6000, "ranking.gate_visits": 300}  # where the lists matter
TINY_TOKENIZERS = {
    "tokenizer.rqvae_steps": 20,
    "tokenizer.rqvae_hidden": [32],
    "tokenizer.rqvae_width": 16,
    "tokenizer.famae_steps": 15,
    "tokenizer.famae_batch_size": 32,
    "tokenizer.famae_width": 16,
    "tokenizer.famae_layers": 1,
    "tokenizer.famae_history": 4,
}
FEW_STEPS = {"training.steps": 4}

BRANDS = ("alder", "birch", "cedar")
PRODUCTS = ("printer", "cable", "ink", "paper", "camera", "card", "lens", "bag")
COLD_ITEMS = ("novel-ink", "novel-lens")
START = 1_750_000_000
SOON, USUAL, LATE = 20 * MINUTE, 2 * DAY, 40 * DAY


def tell_stories(users=480):
    """Return a log in which each customer keeps to one brand and follows one of four stories.

    After a printer and a cable, the gap between the two says whether ink or paper comes next.
    After a camera, the time of the next purchase says whether it is a card or a lens.
    """
    import polars as pl

    stories = (
        (("printer", 0), ("cable", SOON), ("ink", USUAL)),
        (("printer", 0), ("cable", LATE), ("paper", USUAL)),
        (("camera", 0), ("card", SOON), ("bag", USUAL)),
        (("camera", 0), ("lens", LATE), ("bag", USUAL)),
    )
    rng, events = np.random.default_rng(0), []
    for user in range(users):
        time = START + int(rng.integers(100 * DAY))
        for product, gap in stories[user % len(stories)]:
            time += int(gap * rng.uniform(0.9, 1.1))
            events.append((f"user-{user}", f"{BRANDS[user % len(BRANDS)]}-{product}", time))
    item_ids = [f"{brand}-{product}" for brand in BRANDS for product in PRODUCTS]
    items = [{"item_id": each, **described(*each.split("-"))} for each in [*item_ids, *COLD_ITEMS]]
    return SimpleNamespace(events=event_frame(events), items=pl.DataFrame(items))


def described(brand, product):
    return {"title": f"{brand} {product}", "brand": brand, "category": product}


def event_frame(rows):
    import polars as pl

    return pl.DataFrame(rows, schema=["user_id", "item_id", "timestamp"], orient="row")


def recipe_settings(recipe):
    """Enough for any recipe to learn the stories."""
    schedule = {"training.batch_size": 32, "training.steps": 200, "network.input_dropout": 0.0}
    if recipe == "chronosid":  # from codes alone, gaps take longest to learn
        schedule |= {"training.steps": 300, "training.token_rate": 10}
        schedule |= {"training.learning_rate": 0.005}
    # LIGER's text MLP would be most of a tiny model's work. Only `liger-chrono` has one, narrow.
    projection = {"network.projection": "linear"}
    if recipe == "liger-chrono":
        projection = {"network.projection_widths": [64, 48, 32]}
    return {"recipe": recipe, **TINY_TOKENIZERS, **schedule, **projection}


def train_tiny(events, items, out, settings=None, **options):
    import tigon

    options = {"store_users": False} | options
    return tigon.train(
        events, items, out=out, settings=TINY | (settings or {}), quiet=True, **options
    )


def tiny_options(settings=None):
    """The same settings as options of `tigon train`."""
    return [f"--set={key}={json.dumps(value)}" for key, value in (TINY | (settings or {})).items()]


def write_files(data, folder):
    """Write a log and its catalogue, and return them as arguments of `tigon train`."""
    data.events.write_csv(folder / "events.csv")
    data.items.write_csv(folder / "items.csv")
    return [str(folder / "events.csv"), "--items", str(folder / "items.csv")]


def open_ranker(directory, **options):
    return Ranker(ModelDirectory(directory).open(), **options)


def copy_model(directory, destination):
    return ModelDirectory(shutil.copytree(directory, destination))


def query_after(*item_ids, gap=USUAL, wait=None, **fields):
    """Return the query for items bought `gap` apart, asked `wait` after the last."""
    timestamps = [START + gap * place for place in range(len(item_ids))]
    now = None if wait is None else timestamps[-1] + wait
    return Query(item_ids=item_ids, timestamps=timestamps, now=now, **fields)


def listed(recommendation):
    return [item.item_id for item in recommendation.items]


def registered(item_id, attributes, **fields):
    return ItemRecord(item_id=item_id, attributes=attributes, **{"registered_at": START} | fields)


def store(ranker, *records, removed=()):
    ranker.catalogue.apply(ranker.catalogue.prepare(records, removed))


def count_events(ranker, item_ids, timestamps, *, people=None, event_type=None, after=None):
    """Count live events, by default each of another person. `after` is their users' last item."""
    size, indexes = len(timestamps), ranker.catalogue.item_indexes
    kind = ranker.bundle.manifest.events.kinds.of_type(event_type)
    kinds, earlier = np.full(size, kind, np.int8), np.full((size, WINDOW), NO_ITEM)
    if after is not None:
        earlier[:, 0] = indexes.of_ids([after])
    events = CountedEvents(
        items=indexes.of_ids([item_ids] * size if isinstance(item_ids, str) else item_ids),
        timestamps=np.asarray(timestamps),
        types=ranker.model.event_types.numbers([event_type] * size, kinds),
        kinds=kinds,
        people=np.broadcast_to(np.arange(1, size + 1) if people is None else people, size),
        earlier=earlier,
        in_session=np.full(size, after is not None),
    )
    ranker.count(events)
