"""The first phase learns nothing of the events that the second catches up on."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support.planted import TINY
from tests.support.random_networks import SMALL
from tigon_models.networks.gaps import PAPER_EDGES, GapScheme
from tigon_offline.config.recipes import build_config
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.data.splits import split_log
from tigon_offline.runtime.checkpoints import Checkpoints
from tigon_offline.runtime.distributed import ProcessGroup
from tigon_offline.runtime.progress import Reporter
from tigon_offline.runtime.time_budget import TimeBudget
from tigon_offline.training import early_stopping
from tigon_offline.training.batches import Examples
from tigon_offline.training.preparation import prepare
from tigon_offline.training.schedule import learning_rate
from tigon_offline.training.trainer import Trainer

LATE = 40


@pytest.fixture(scope="module")
def dataset(shop):
    """The shop, with some more items that have no text and occur only in the tail."""
    dataset = read_dataset(shop.events, shop.items)[0]
    log, catalogue = dataset.log, dataset.catalogue
    grown = catalogue.take(np.arange(len(catalogue) + LATE) % len(catalogue))
    embeddings = np.random.default_rng(0).standard_normal((len(grown), 8), dtype=np.float32)
    embeddings[-LATE:] = 0
    items = log.items.copy()
    items[log.timestamps.argsort()[-LATE:]] = len(catalogue) + np.arange(LATE)
    return replace(
        dataset, log=replace(log, items=items), catalogue=replace(grown, embeddings=embeddings)
    )


def train(dataset, folder, settings=None, *, seconds=None, advance=lambda *_: None):
    config = build_config(TINY | {"training.steps": 20} | (settings or {}))
    group = ProcessGroup(torch.device("cpu"))
    checkpoints = Checkpoints(folder, "run", group)
    reporter = Reporter(quiet=True)
    prepared = prepare(dataset, config, 1, group, checkpoints, TimeBudget(None), reporter)
    return prepared, Trainer(prepared, group, checkpoints).run(seconds, advance)


def assert_same_weights(one, other):
    np.testing.assert_array_equal(one.vectors, other.vectors)
    weights = (each.generator.state_dict() for each in (one, other))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def has_residual(prepared, trained):
    content = map(torch.tensor, (trained.scaled_embeddings, prepared.field_numbers))
    projected = trained.generator.network.projection(*content).detach().numpy()
    return abs(trained.vectors - projected).max(axis=1) > 1e-6


def test_items_of_the_tail_are_in_the_trie_and_untouched_until_catching_up(dataset, tmp_path):
    prepared, trained = train(dataset, tmp_path)
    first, warm = trained.before_catch_up, prepared.warm_count
    late = np.flatnonzero(~prepared.embeddings.any(axis=1))
    assert len(late) == LATE
    assert late.max() < warm == len(np.unique(prepared.codes[:warm], axis=0))
    assert len(np.unique(prepared.codes[late, :-1], axis=0)) > LATE / 2
    assert not first.event_counts[late].any()
    np.testing.assert_array_equal(has_residual(prepared, first), first.event_counts > 0)
    assert has_residual(prepared, trained)[:warm].all()
    assert trained.event_counts.sum() == len(dataset.log)


def test_the_first_phase_is_the_same_whatever_happens_in_the_tail(dataset, tmp_path):
    log = dataset.log
    tail = log.timestamps > split_log(log, build_config().split, catches_up=True).tail.start
    items = log.items.copy()
    items[tail] = np.random.default_rng(0).permutation(items[tail])
    _, one = train(dataset, tmp_path / "one")
    _, other = train(replace(dataset, log=replace(log, items=items)), tmp_path / "other")
    assert_same_weights(one.before_catch_up, other.before_catch_up)
    assert not np.array_equal(one.vectors, other.vectors)


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_the_first_phase_survives_a_resume(dataset, tmp_path, optimiser):
    def interrupt(progress, detail):
        if progress > 0.9:
            raise KeyboardInterrupt

    settings = {"training.checkpoint_seconds": 0, "training.optimiser": optimiser}
    with pytest.raises(KeyboardInterrupt):
        train(dataset, tmp_path / "resumed", settings, advance=interrupt)
    resumed, straight = (train(dataset, tmp_path / n, settings)[1] for n in ("resumed", "straight"))
    assert_same_weights(resumed.before_catch_up, straight.before_catch_up)
    assert_same_weights(resumed, straight)


def test_a_run_that_stops_early_catches_up_without_validating(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(early_stopping, "clearly_worse", lambda scores, best: True)
    prepared, trained = train(dataset, tmp_path, {"training.patience": 1})
    assert trained.state.stopped_early
    assert has_residual(prepared, trained)[: prepared.warm_count].all()
    assert ["validation" in point for point in trained.state.curves[:3]] == [True, True, False]


def test_a_run_without_time_catches_up(dataset, tmp_path):
    prepared, trained = train(dataset, tmp_path, {"training.steps": 10**6}, seconds=0)
    assert trained.state.step < 100
    assert has_residual(prepared, trained)[: prepared.warm_count].all()


def test_catching_up_reads_every_new_history_and_half_of_the_others(dataset):
    log = dataset.log
    familiar = log.users >= 100
    gaps = GapScheme.fit(PAPER_EDGES, np.array([1]), 0)
    named = replace(log, items=np.arange(len(log)))
    examples = Examples(named, gaps, replace(SMALL, history=512), len(log), familiar=familiar)
    batches = examples.epoch(512, True, np.random.default_rng(0))
    targets = np.concatenate([examples.batch(each).targets for each in batches])
    assert set(np.flatnonzero(~familiar & log.has_history)) <= set(targets)
    read, readable = (set(log.users[each]) - set(range(100)) for each in (targets, log.has_history))
    assert len(read) == (len(readable) + 1) // 2


def test_each_phase_warms_up_and_decays():
    config = build_config({"training.catch_up": 0.5, "training.learning_rate": 1}).training
    rates = [learning_rate(config, at) for at in (0.025, 0.05, 0.499, 0.525, 0.55, 1)]
    assert rates == pytest.approx([0.5, 1, 0.01, 0.5, 1, 0.01])
