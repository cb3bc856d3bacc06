"""Reads the value of each feature that a stored re-ranker may name."""

import random

import tigon
from tests.released.scenario import BOUGHT, COLD
from tests.released.simulation import DAY, FIRST_DAY, MINUTE
from tigon_models.query import Query
from tigon_models.ranking.features.registry import features_named, hybrid_feature_names
from tigon_models.ranking.network_input import network_input
from tigon_models.ranking.request import read_request
from tigon_models.ranking.stopwatch import Stopwatch


def history_features(ranker, fields, names):
    """Return each candidate's values, by its ID."""
    request = read_request(Query(**fields), ranker.model)
    encoding = ranker.engine.encode(network_input([request.history], ranker.model))
    (table,) = ranker.stages["hybrid"].candidates([request], encoding, Stopwatch({}))
    return _values(ranker, table, names)


def cart_features(ranker, item_ids, names):
    return _values(ranker, ranker.cart_candidates(item_ids), names)


def _values(ranker, table, names):
    values = features_named(names, ranker.model)(table).values.T.tolist()
    item_ids = [ranker.catalogue.item_ids[row] for row in table.rows]
    return dict(zip(item_ids, values, strict=True))


def queries(is_typed):
    """Histories of interest alone, which end after the log does."""
    rng = random.Random(0)
    for length, wait in ((1, MINUTE), (3, None), (6, 40 * DAY), (14, 20 * MINUTE), (40, DAY)):
        own = rng.sample(BOUGHT, 1 + length // 2)
        time, times = FIRST_DAY + 600 * DAY, []
        for _ in range(length):
            times.append(time := time + rng.choice((0, 5 * MINUTE, 4 * DAY, 40 * DAY)))
        fields = {
            "item_ids": rng.choices(own, k=length),
            "timestamps": times,
            "now": wait and time + wait,
            "candidates": sorted({*own[:6], *rng.sample(BOUGHT, 16), *COLD[:2]}),
            "exclude_seen": False,
        }
        if is_typed:
            types = rng.choices(("view", "cart", "purchase"), k=length)
            bought = [rng.randint(1, 3) if each == "purchase" else None for each in types]
            fields |= {"event_types": types, "quantities": bought}
            fields |= {"values": [each and 9.5 * each for each in bought]}
            fields |= {"predict": "purchase"} if length == 6 else {}
        yield fields


def record(directory):
    ranker = tigon.Recommender.load(directory).ranker
    manifest, names = ranker.bundle.manifest, hybrid_feature_names()
    together = list(manifest.together_features)
    carts = [BOUGHT[:1], BOUGHT[45:48], COLD[:1]] if together else []
    return {
        "names": names,
        "histories": [
            {"query": each, "values": history_features(ranker, each, names)}
            for each in queries(len(manifest.events.types) > 1)
        ],
        "together_names": together,
        "carts": [
            {"cart": each, "values": cart_features(ranker, each, together)} for each in carts
        ],
    }
