"""Training's batches hold what serving would build for the same histories."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from tests.support.planted import START, open_ranker
from tests.support.random_networks import CAUSAL, SMALL, random_generator
from tigon_models.networks.base import Histories
from tigon_models.networks.gaps import PAPER_EDGES, GapScheme
from tigon_models.query import Query
from tigon_models.timestamps import DAY
from tigon_offline.data.dataset import Log
from tigon_offline.training.batches import Examples

LENGTHS = [1, 2, 2, 3, 5, 6, 7, 8, 9, 13, 14, 40]
ITEMS, WARM = 30, 26
GAPS = GapScheme.fit(PAPER_EDGES, np.array([1, *PAPER_EDGES]), 0)


def random_log(items=ITEMS):
    rng, offsets = np.random.default_rng(0), np.cumsum([0, *LENGTHS])
    gaps = rng.choice([0, 59, 3600, DAY - 1, DAY, 9 * DAY, 45 * DAY], offsets[-1])
    users = pl.Series([f"user-{number}" for number in range(len(LENGTHS))])
    return Log(users, offsets, rng.integers(items, size=offsets[-1]), START + gaps.cumsum())


def test_serving_hands_the_network_what_training_does(shop_model, monkeypatch):
    ranker = open_ranker(shop_model)
    bundle, manifest = ranker.bundle, ranker.bundle.manifest
    log, item_ids = random_log(manifest.item_count), bundle.document("item_ids")
    targets = np.flatnonzero(log.positions > 0)[-60:]
    examples = Examples(log, manifest.gaps, manifest.dimensions.history, manifest.warm_count)
    batch = examples.batch(targets)

    handed, encode = [], ranker.engine.encode
    monkeypatch.setattr(ranker.engine, "encode", lambda x: handed.append(x) or encode(x))
    ranker.recommend_many(
        [
            Query(
                item_ids=[item_ids[row] for row in log.items[start:target]],
                timestamps=log.timestamps[start:target].tolist(),
                now=int(log.timestamps[target]),
                mode="dense",
            )
            for start, target in zip(log.offsets[log.users[targets]], targets, strict=True)
        ]
    )
    (served,) = handed
    present = batch.segments > 0
    rows = batch.items[present]
    np.testing.assert_array_equal(served.segments, batch.segments)
    np.testing.assert_array_equal(served.gaps[present], batch.gaps[present])
    np.testing.assert_array_equal(served.request, batch.request)
    np.testing.assert_array_equal(served.codes[present], bundle.array("codes")[rows])
    vectors = bundle.array("directions")[rows] * bundle.array("lengths")[rows, None]
    np.testing.assert_array_equal(served.vectors[present], vectors)


@pytest.mark.parametrize("every_position", [True, False])
@pytest.mark.parametrize("history", [1, 6, 64])
@pytest.mark.parametrize("seed", range(3))
def test_an_epoch_predicts_each_warm_event_once_from_the_events_before_it(
    every_position, history, seed
):
    log = replace(random_log(), items=np.arange(sum(LENGTHS)))  # an item names its event
    warm = len(log) - 4
    examples, predicted = Examples(log, GAPS, history, warm), []
    for sequences in examples.epoch(16, every_position, np.random.default_rng(seed)):
        batch = examples.batch(sequences)
        predictions, seen = batch.seen()
        for prediction in np.flatnonzero(batch.weights):
            predicted.append(target := batch.targets[prediction])
            visible = seen[predictions == prediction].tolist()
            assert visible == list(range(target - len(visible), target))
            assert 1 <= len(visible) <= min(history, log.positions[target])
    assert sorted(predicted) == np.flatnonzero(log.positions[:warm] > 0).tolist()


@torch.no_grad()
def test_packed_windows_encode_as_each_of_their_prefixes_does_alone():
    generator, codes = random_generator(CAUSAL, items=ITEMS)
    network, vectors = generator.network, torch.randn(ITEMS, CAUSAL.width)
    log = random_log()

    def encode(batch):
        inputs = map(torch.tensor, (codes[batch.items], batch.gaps, batch.segments, batch.request))
        return network.encode(Histories(vectors[batch.items], *inputs), batch.every_position).query

    def packed(events):
        examples = Examples(replace(log, items=events), GAPS, SMALL.history, len(log))
        return examples.batch(*examples.epoch(1000, True, np.random.default_rng(0)))

    batch, named = packed(log.items), packed(np.arange(len(log)))
    assert batch.segments.max() > 1
    queries, (predictions, _) = encode(batch), named.seen()
    for prediction in np.flatnonzero(named.weights):
        target, length = named.targets[prediction], np.count_nonzero(predictions == prediction)
        alone = Examples(log, GAPS, length, ITEMS).batch(np.array([target]))
        torch.testing.assert_close(queries[prediction], encode(alone)[0], atol=1e-5, rtol=1e-4)
