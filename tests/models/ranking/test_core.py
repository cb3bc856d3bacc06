"""The compiled stages against their plain references, on random requests to a busy shop."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from tests.support.planted import count_events, described, registered, store
from tests.support.reference import features as plain_features
from tests.support.reference import history as plain_history
from tests.support.reference import retrieval as plain
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.manifest import EventScheme
from tigon_models.engines.base import Encoding
from tigon_models.errors import BundleError
from tigon_models.kinds import KIND_LABELS
from tigon_models.query import Query
from tigon_models.ranker import Ranker
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.features import registry
from tigon_models.ranking.history_columns import group_lines
from tigon_models.ranking.network_input import network_input
from tigon_models.ranking.pipeline import Feature, FeatureSet, Pipeline
from tigon_models.ranking.request import read_request
from tigon_models.ranking.reranker import Mlp, Sum
from tigon_models.ranking.sources import retrieval
from tigon_models.ranking.stopwatch import Stopwatch
from tigon_models.timestamps import DAY, HOUR, MINUTE

TYPES = ("view", "cart", "purchase", "like", "click", "return", "dislike", "remove", "impression")
CHANCES = np.array([6, 3, 4, 2, 1, 1, 1, 1, 1]) / 20
COMPILED = [
    kind
    for kind in registry.HYBRID_FEATURES + registry.OTHER_FEATURES
    if "__call__" not in vars(kind)  # a feature in Python has that
]


def random_network(rng, inputs, first, second):
    shapes = {"first": (first, inputs), "second": (second, first), "output": (second,)}
    shapes |= {"first_bias": (first, 1), "second_bias": (second, 1), "linear": (inputs,)}
    arrays = {name: rng.normal(0, 0.2, shape).astype(np.float32) for name, shape in shapes.items()}
    bounds = rng.uniform(0.5, 5, (inputs, 1)).astype(np.float32)
    return arrays | {"lowest": -bounds, "highest": bounds}


def open_with(directory, arrays=None, groups=None, **parts):
    """Open a model with some of its arrays and of its manifest's parts replaced."""
    bundle = ModelDirectory(directory).open()
    bundle.manifest = replace(bundle.manifest, **parts)
    array, group = bundle.array, bundle.arrays
    bundle.array = lambda name: arrays[name] if name in (arrays or ()) else array(name)
    bundle.arrays = lambda name: groups[name] if name in (groups or ()) else group(name)
    return Ranker(bundle)


@pytest.fixture(scope="module")
def ranker(story_model):
    """It knows every kind of event, and reads every feature."""
    rng, manifest = np.random.default_rng(0), ModelDirectory(story_model()).open().manifest
    names, width = registry.hybrid_feature_names(), manifest.network.width
    shapes = {"ratings": (27,), "habits": (27, 2), "type_vectors": (len(TYPES) + 1, width)}
    ranker = open_with(
        story_model(),
        {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()},
        {"reranker": random_network(rng, len(names), 21, 9)},
        events=EventScheme(types=TYPES, ties="basket", log_kinds=list(KIND_LABELS)),
        dimensions=replace(manifest.dimensions, type_count=len(TYPES) + 1, pools_visits=True),
        hybrid=replace(manifest.hybrid, features=names, shift_range=(-0.1, 0.1)),
    )
    store(ranker, *(registered(f"n{n}", described(f"b{n % 9}", f"p{n}")) for n in range(150)))
    store(ranker, registered("no-text", {}), removed=["n3"])
    item_ids, time = ranker.catalogue.listed_ids()[:-30], ranker.model.counts.log_end
    for event_type in rng.choice(TYPES, 150, p=CHANCES):
        times = time + rng.integers(1, 10 * MINUTE, 30).cumsum()
        after, time = rng.choice(item_ids[:40]) if rng.random() < 0.8 else None, times[-1]
        count_events(ranker, rng.choice(item_ids, 30), times, event_type=event_type, after=after)
    count_events(ranker, "n149", [time] * 3, event_type="dislike")
    count_events(ranker, "n148", [time] * 25, event_type="impression")
    return ranker


def random_query(rng, ranker):
    size, counts = rng.choice([1, 2, 7, 40, 300]), ranker.model.counts
    item_ids, newest = (
        [*ranker.catalogue.listed_ids()[:-10], "unknown"],
        ["n148", "n149", "no-text"],
    )
    waits = rng.choice([0, MINUTE, HOUR, 3 * DAY], size, p=[0.4, 0.3, 0.2, 0.1]).cumsum()
    end = rng.choice([counts.log_end - 20 * DAY, counts.trends.latest - HOUR])

    def sometimes(*values):
        return (
            [values[n] for n in rng.integers(len(values), size=size)] if rng.integers(3) else None
        )

    return Query(
        item_ids=rng.choice(item_ids[: rng.choice([12, 40, None])], size).tolist(),
        timestamps=rng.permutation(end + waits - waits[-1]).tolist(),
        event_types=rng.choice(TYPES, size, p=CHANCES).tolist() if rng.integers(3) else None,
        quantities=sometimes(None, 1.0, 2.0, 6.0),
        values=sometimes(None, 2.5, 40.0),
        order_ids=sometimes(None, None, None, "1", "2", "3"),
        now=[None, int(end) + MINUTE, int(end) + 40 * DAY][rng.integers(3)],
        predict=[None, *TYPES[:5]][rng.integers(6)],
        exclude=rng.choice(item_ids, 10).tolist(),
        candidates=None if rng.integers(4) else [*item_ids[::2], *newest],
        exclude_seen=not rng.integers(4),
        beam=int(rng.choice([3, 20, 100])),
    )


@pytest.fixture(scope="module")
def tables(ranker):
    rng, model, tables = np.random.default_rng(1), ranker.model, []
    while len(tables) < 60:
        request = read_request(random_query(rng, ranker), model)
        if len(request.history.rows):
            encoding = model.engine.encode(network_input([request.history], model))
            tables += ranker.stages["hybrid"].candidates([request], encoding, Stopwatch({}))
    return tables


def found_by(source, table, model):
    alone = Candidates(table.request, table.query, model.snapshot)
    pipeline = Pipeline([source(model)], FeatureSet([], []), Sum())
    pipeline.run([alone], Encoding(table.query[None], None), Stopwatch({}), scores=False)
    return alone.rows.tolist()


@pytest.mark.parametrize("kind", COMPILED, ids=lambda kind: kind.__name__)
def test_each_feature_has_its_plain_value(kind, ranker, tables):
    reference = getattr(plain_features, re.sub("(?<=.)([A-Z])", r"_\1", kind.__name__).lower())
    features, values = registry.features_named(kind.names, ranker.model), []
    for table in tables:
        values.append(features(table).values)
        columns = zip(kind.names, values[-1], reference(table, ranker.model), strict=True)
        for name, found, expected in columns:
            expected = np.broadcast_to(np.asarray(expected, dtype=float), found.shape)
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=2e-4, err_msg=name)
    assert np.ptp(np.concatenate(values, axis=1), axis=1).all()  # so each was put to the test


def test_the_reranker_gives_the_plain_scores(ranker, tables):
    for table in tables:
        np.testing.assert_allclose(table.scores, plain.reranker(table, ranker.model), atol=2e-3)


@pytest.mark.parametrize("shape", [(1, 0, 0), (5, 3, 1), (80, 64, 32), (33, 17, 16)])
def test_the_mlp_takes_any_shape(shape):
    rng = np.random.default_rng(0)
    arrays = random_network(rng, *shape)
    for count in range(16):
        values = rng.normal(0, 3, (shape[0], count)).astype(np.float32)
        np.testing.assert_allclose(Mlp(arrays)(values), plain.mlp(arrays, values), atol=1e-4)


def test_the_history_offers_its_newest_items_and_its_favourites(ranker, tables):
    for table in tables:
        found, (newest, strengths) = (
            found_by(retrieval.OwnItems, table, ranker.model),
            plain.own_items(table),
        )
        assert found[: len(set(newest))] == list(dict.fromkeys(newest))
        floor = strengths.most_common(60)[-1][1] if strengths else 0
        assert {row for row in strengths if strengths[row] > floor + 1e-4} <= set(found)
        assert all(row in newest or strengths[row] > floor - 1e-4 for row in found)


def test_neighbours_have_the_most_votes(ranker, tables):
    for table in tables:
        votes = plain.neighbours(table, ranker.model)
        found = [votes[row] for row in found_by(retrieval.Neighbours, table, ranker.model)]
        assert found == pytest.approx([vote for _, vote in votes.most_common(45)], rel=1e-4)
    assert any(len(plain.neighbours(table, ranker.model)) > 45 for table in tables)


def test_trending_items_are_each_half_lifes_eligible_leaders(ranker, tables):
    for table in tables:
        assert found_by(retrieval.Trending, table, ranker.model) == plain.trending(
            table, ranker.model
        )


def test_a_historys_recent_items_and_input_are_the_plain_ones(ranker, tables):
    histories = [table.request.history for table in tables]
    for history in histories:
        for found, expected in zip(
            history.recent, plain_history.recent_items(history), strict=True
        ):
            np.testing.assert_allclose(found, expected, atol=1e-6)
    for batch in (histories, *([each] for each in histories[:9])):
        inputs = (
            read(batch, ranker.model) for read in (network_input, plain_history.network_input)
        )
        for found, expected in zip(*inputs, strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("joins_ties", [False, True])
def test_a_requests_visits_are_those_of_a_training_log(joins_ties):
    rng = np.random.default_rng(0)
    for size in rng.integers(30, size=60):
        rows, timestamps, types, kinds = rng.integers([[3], [12], [2], [4]], size=(4, size))
        order = timestamps.argsort(kind="stable")[rng.random(size) < 0.9]
        order_ids = rng.choice([None, "1", "2"], size).tolist() if rng.integers(3) else None
        amounts = (*rng.choice(np.float32([np.nan, 1, 2]), (2, size)), None)
        columns = order, rows, timestamps, types, kinds.astype(np.int8), order_ids, amounts
        found, expected = (
            f(*columns, joins_ties) for f in (group_lines, plain_history.group_lines)
        )
        np.testing.assert_array_equal(found, expected)


def test_lists_stay_whole_while_writers_outgrow_every_array(story_model):
    ranker = open_with(story_model())
    end = ranker.model.counts.log_end
    queries = [Query(item_ids=["alder-printer"], timestamps=[end], now=end + DAY)] * 8

    def write():
        for step in range(15):
            item_ids = [f"n{step}-{n}" for n in range(40)]
            store(ranker, *(registered(each, described("alder", each)) for each in item_ids))
            count_events(ranker, item_ids, [end + step] * 40, after="alder-printer")

    with ThreadPoolExecutor(1) as pool:
        writing, answers = pool.submit(write), []
        while not (writing.done() and answers):
            answers += ranker.recommend_many(queries)
    writing.result()
    assert {len({item.item_id for item in answer.items}) for answer in answers} == {10}


def test_a_feature_in_python_must_give_a_column_for_each_name(ranker, tables):
    class Short(Feature):
        names = ("one", "two")

        def __call__(self, table):
            return [table.rows]

    with pytest.raises(ValueError, match="shorter"):
        FeatureSet([Short(ranker.model)], ["one"])(tables[0])


@pytest.mark.parametrize("group", ["reranker", "counts/pairs", "counts/trends", "counts/timeline"])
def test_a_model_with_wrong_arrays_is_never_read_out_of_bounds(story_model, group):
    """Each fault raises an error or is harmless. A stray read or write would end this process."""
    bundle, refused = ModelDirectory(story_model()).open(), 0
    stored, end = bundle.arrays(group), bundle.manifest.trained_on["last_timestamp"]
    for name, array in stored.items():
        faults = [array[:0], array[:1], array[..., :1].copy()] if array.ndim else []
        values = (np.nan, np.inf) if array.dtype.kind == "f" else (-7, 2**31 - 1)
        for fault in (
            *faults,
            *(np.full(array.shape, value).astype(array.dtype) for value in values),
        ):
            try:
                opened = open_with(story_model(), groups={group: stored | {name: fault}})
                for now in (end - DAY, end + DAY):
                    opened.recommend(Query(item_ids=["alder-printer"], timestamps=[0], now=now))
            except (BundleError, IndexError, ValueError):
                refused += 1
    assert refused
