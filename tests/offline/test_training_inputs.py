"""Training's batches hold what serving would build for the same histories."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch
from safetensors.torch import load_file

from tests.support.planted import FEW_STEPS, START, open_ranker, train_tiny
from tests.support.random_networks import CAUSAL, SMALL, random_generator
from tigon_models.engines.base import WEIGHTS_FILE
from tigon_models.networks.backbones import build_network
from tigon_models.networks.gaps import PAPER_EDGES, GapScheme
from tigon_models.query import Query
from tigon_models.timestamps import DAY
from tigon_offline.data.dataset import Log
from tigon_offline.tokenizers.famae import iter_windows
from tigon_offline.training.batches import Examples
from tigon_offline.training.objective import encode_batch

LENGTHS = [1, 2, 2, 3, 5, 6, 7, 8, 9, 13, 14, 40]
ITEMS, WARM = 30, 26
GAPS = GapScheme.fit(PAPER_EDGES, np.array([1, *PAPER_EDGES]), 0)


TYPES = ("view", "cart", "purchase")


def random_log(items=ITEMS, *, baskets=False):
    """With `baskets`, a visit has one to four lines, which have types and may be returns."""
    rng, offsets = np.random.default_rng(0), np.cumsum([0, *LENGTHS])
    gaps = rng.choice([int(baskets), 59, 3600, DAY - 1, DAY, 9 * DAY, 45 * DAY], offsets[-1])
    users = pl.Series([f"user-{number}" for number in range(len(LENGTHS))])
    if not baskets:
        return Log(users, offsets, rng.integers(items, size=offsets[-1]), START + gaps.cumsum())
    visits = np.repeat(np.arange(offsets[-1]), rng.integers(1, 5, size=offsets[-1]))
    return Log(
        users,
        visits.searchsorted(offsets),
        rng.integers(items, size=len(visits)),
        (START + gaps.cumsum())[visits],
        visits=visits,
        types=rng.integers(len(TYPES), size=len(visits)),
        quantities=rng.choice(np.float32([-1, 1, 1, 1, 2]), len(visits)),
        type_names=TYPES,
        ties="basket",
    )


def named(log):
    """The same log, in which an item names its event."""
    return replace(log, items=np.arange(len(log)))


@pytest.mark.parametrize(
    ("baskets", "reads_codes"), [(False, False), (True, False), (True, True)], ids=str
)
@torch.no_grad()
def test_serving_hands_the_network_what_training_does(baskets, reads_codes, tmp_path, monkeypatch):
    log = random_log(baskets=baskets)
    columns = {"user_id": log.users, "item_id": log.items, "timestamp": log.timestamps}
    if baskets:
        columns |= {"event_type": np.array(TYPES)[log.types], "quantity": log.quantities}
    settings = FEW_STEPS | {"network.code_input": reads_codes, "input.ties": log.ties}
    with torch.enable_grad():
        train_tiny(pl.DataFrame(columns), None, tmp_path, settings)
    ranker = open_ranker(tmp_path)
    bundle, manifest = ranker.bundle, ranker.bundle.manifest
    assert manifest.dimensions.pools_visits == (baskets and not reads_codes)
    assert manifest.dimensions.type_count == 4 * baskets
    item_ids, type_names = bundle.document("item_ids"), manifest.events.types
    log = replace(log, items=log.items % len(item_ids))
    targets = np.flatnonzero(log.has_history)[-60:]

    handed, encode = [], ranker.engine.encode
    monkeypatch.setattr(ranker.engine, "encode", lambda x: handed.append(x) or encode(x))
    pasts = map(slice, log.offsets[log.users[targets]], log.visit_starts[targets])
    ranker.recommend_many(
        [
            Query(
                item_ids=[item_ids[row] for row in log.items[past]],
                timestamps=log.timestamps[past].tolist(),
                event_types=[type_names[each] for each in log.types[past]] if baskets else None,
                quantities=log.quantities[past].tolist() if baskets else None,
                now=int(log.timestamps[target]),
                mode="dense",
            )
            for past, target in zip(pasts, targets, strict=True)
        ]
    )
    network = build_network(manifest.network, manifest.dimensions)
    network.load_state_dict(load_file(bundle.path / WEIGHTS_FILE))
    monkeypatch.setattr(network, "encode", lambda histories, every_position: histories)
    batch = Examples(log, manifest.gaps, manifest.dimensions, manifest.warm_count).batch(targets)
    vectors = torch.tensor(bundle.array("directions") * bundle.array("lengths")[:, None])
    items = SimpleNamespace(codes=torch.tensor(bundle.array("codes")))
    trained = encode_batch(network, items, batch, np.arange(len(vectors)), vectors)

    (served,), present = handed, batch.segments > 0
    np.testing.assert_array_equal(served.segments, trained.segments)
    np.testing.assert_array_equal(served.gaps[present], trained.gaps[present])
    np.testing.assert_array_equal(served.request, trained.request)
    np.testing.assert_allclose(served.vectors, trained.vectors, atol=1e-6 * baskets)
    if not manifest.dimensions.pools_visits:
        np.testing.assert_array_equal(served.codes[present], trained.codes[present])


@pytest.mark.parametrize("every_position", [True, False])
@pytest.mark.parametrize("history", [1, 6, 64])
@pytest.mark.parametrize(("baskets", "pools"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize("seed", range(3))
def test_an_epoch_predicts_each_warm_event_once_from_the_visits_before_its_own(
    every_position, history, baskets, pools, seed
):
    log = named(random_log(baskets=baskets))
    warm, dimensions = len(log) - 4, replace(SMALL, history=history, pools_visits=pools)
    examples, predicted = Examples(log, GAPS, dimensions, warm), []
    for sequences in examples.epoch(16, every_position, np.random.default_rng(seed)):
        batch = examples.batch(sequences)
        predictions, seen = batch.seen()
        predicted += batch.targets.tolist()
        for prediction, target in zip(batch.predictions, batch.targets, strict=True):
            visible, stop = seen[predictions == prediction].tolist(), log.visit_starts[target]
            assert visible == list(range(stop - len(visible), stop))
            assert log.users[visible[0]] == log.users[target]
            assert len(set(log.visits[visible]) if pools else visible) <= history
    assert sorted(predicted) == np.flatnonzero((log.has_history & ~log.returns)[:warm]).tolist()


def test_famae_restores_no_line_from_its_own_basket_and_no_return():
    log = named(random_log(baskets=True))
    windows = next(iter_windows(log, 5, len(log), np.random.default_rng(0)))
    assert sorted(windows.items[:, 0]) == np.flatnonzero(log.has_history & ~log.returns).tolist()
    for events, padding in zip(windows.items, windows.padding, strict=True):
        target, *visible = events[~padding]
        earlier = range(log.offsets[log.users[target]], log.visit_starts[target])
        assert visible == list(earlier)[::-1][:5]


@pytest.mark.parametrize("baskets", [False, True])
@torch.no_grad()
def test_packed_windows_encode_as_each_of_their_prefixes_does_alone(baskets):
    log = named(random_log(baskets=baskets))
    dimensions = replace(SMALL, pools_visits=baskets, type_count=4 * baskets)
    generator, codes = random_generator(replace(CAUSAL, code_input=not baskets), dimensions, ITEMS)
    rows, vectors = np.arange(len(log)), torch.randn(len(log), CAUSAL.width)
    items = SimpleNamespace(codes=torch.tensor(codes[rows % ITEMS]))

    def encode(batch):
        return encode_batch(generator.network, items, batch, rows, vectors).query

    examples = Examples(log, GAPS, dimensions, len(log))
    batch = examples.batch(*examples.epoch(1000, True, np.random.default_rng(0)))
    assert batch.segments.max() > 1
    queries, (predictions, seen) = encode(batch), batch.seen()
    for prediction, target in zip(batch.predictions, batch.targets, strict=True):
        length = len(set(log.visit_starts[seen[predictions == prediction]]))
        alone = Examples(log, GAPS, replace(dimensions, history=length), len(log))
        expected = encode(alone.batch(np.array([target])))[0]
        torch.testing.assert_close(queries[prediction], expected, atol=1e-5, rtol=1e-4)
