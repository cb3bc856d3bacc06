"""`tigon train --update`, on the planted stories and a later season of them."""

import time
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import tigon
from tests.released.release import MAIN_MODEL, first_release
from tests.support.planted import (
    LATE,
    SOON,
    USUAL,
    copy_model,
    described,
    event_frame,
    listed,
    open_ranker,
    query_after,
    write_files,
)
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.experiment import start_experiment
from tigon_models.errors import InputError
from tigon_models.ranker import Ranker
from tigon_models.timestamps import DAY, HOUR
from tigon_offline.config.recipes import build_config
from tigon_offline.config.schema import UpdateConfig
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.evaluation.gate import Comparison
from tigon_offline.evaluation.intervals import Estimate, paired_bootstrap
from tigon_offline.runtime.progress import Reporter
from tigon_offline.updating.lineage import Lineage
from tigon_offline.updating.parent import inherited_settings
from tigon_offline.updating.plan import UpdateRequest, plan_update

LAMPS = ("dune-lamp", "dune-bulb")


@pytest.fixture(scope="module")
def later(stories):
    """Every other new customer buys a lamp and then a bulb, which no one could before."""
    end, rows = stories.events["timestamp"].max(), []
    for user in range(120):
        story = LAMPS if user % 2 else ("alder-printer", "alder-cable")
        rows += [(f"new-{user}", story[n], end + (user + 1) * HOUR + n * SOON) for n in (0, 1)]
    items = pl.DataFrame([{"item_id": each, **described(*each.split("-"))} for each in LAMPS])
    return SimpleNamespace(
        events=pl.concat([stories.events, event_frame(rows)]),
        items=pl.concat([items, stories.items]),
    )


@pytest.fixture(scope="module")
def updated(story_model, later, tmp_path_factory):
    directory = copy_model(story_model(), tmp_path_factory.mktemp("updated") / "model")
    parent, settings = directory.open(), {"update.epochs": 6, "update.max_updates": 0}
    result = tigon.train(
        later.events, later.items, out=directory.path, update=True, settings=settings, quiet=True
    )
    return SimpleNamespace(directory=directory, parent=parent, result=result)


@pytest.fixture
def model(story_model, tmp_path):
    return copy_model(story_model(), tmp_path / "model")


def codes_of(bundle):
    return dict(zip(bundle.document("item_ids"), map(tuple, bundle.array("codes")), strict=True))


def plan(directory, events, items, settings=None, **request):
    config = build_config(settings, None, inherited_settings(directory.open()))
    dataset, _ = read_dataset(events, items, config.input)
    return plan_update(UpdateRequest(**request), directory, dataset, config, 1, Reporter())


def test_an_update_keeps_semantic_ids_and_places_new_items(updated, later):
    bundle = updated.directory.open()
    assert (bundle.version, updated.result.updated_from) == (
        updated.result.version,
        updated.parent.version,
    )
    before, after = codes_of(updated.parent), codes_of(bundle)
    assert after.items() > before.items()
    warm = bundle.document("item_ids")[: bundle.manifest.warm_count]
    assert set(LAMPS) < set(warm)
    assert len({after[each] for each in warm}) == len(warm)
    assert bundle.manifest.trained_on["events"] == len(later.events)
    assert updated.result.full_run_due[0] == "1 updates in a row (update.max_updates is 0)"


def test_the_network_learns_the_new_story_and_keeps_the_old_ones(updated):
    ranker = open_ranker(updated.directory.path)

    def first(*items, **fields):
        return listed(ranker.recommend(query_after(*items, mode="dense", **fields)))[0]

    assert first("dune-lamp", wait=SOON) == "dune-bulb"
    assert first("birch-printer", "birch-cable", gap=SOON, wait=USUAL) == "birch-ink"
    assert first("birch-printer", "birch-cable", gap=LATE, wait=USUAL) == "birch-paper"


def test_an_update_counts_each_event_once_and_the_gate_saw_none_of_its_own(updated, later):
    bundle = updated.directory.open()
    for each in (bundle, bundle.before_catch_up()):
        counts, item_ids = Ranker(each).model.counts, each.document("item_ids")
        seen = later.events.filter(
            pl.col("timestamp") <= each.manifest.trained_on["last_timestamp"]
        )
        expected = Counter(seen["item_id"])
        found = counts.trends.read(np.arange(len(item_ids))).counts[-1]
        assert found.tolist() == [expected[item_id] for item_id in item_ids]
        assert (len(seen) == len(later.events)) == (each is bundle)
    counts = open_ranker(updated.directory.path).model.counts
    lamp, bulb = (np.array([item_ids.index(each)]) for each in LAMPS)
    assert counts.baskets.totals(lamp)[0, 0] == 60
    assert counts.baskets.read(lamp).items == bulb
    assert counts.recent_pairs.read(lamp, counts.trends.latest)[0][0, 0] == bulb


def test_the_parts_of_an_update_see_separate_visits(model, later):
    prepared = plan(model, later.events, later.items).prepared
    split, times = prepared.split, prepared.log.timestamps
    assert prepared.start.since < times[split.validation].min()
    assert times[split.validation].max() <= split.tail.start < split.tail.gate < times.max()
    assert not split.training[split.validation].any()
    assert times[split.training].max() <= split.tail.start
    assert split.learned.all()


def test_a_worse_update_is_refused(model, later, tmp_path, run_tigon):
    current, files = model.current(), write_files(later, tmp_path)
    ruinous = ["--set=update.rate=300", "--set=update.epochs=1"]
    done = run_tigon("train", *files, "--out", model.path, "--update", *ruinous)
    assert (done.status, model.current(), len(model.versions())) == (3, current, 2)
    assert f"it is worse than version {current}" in done.out
    assert "Its network alone is worse" in done.out  # which counts can hide


@pytest.mark.parametrize(("loss", "refused"), [(0, range(5)), (0.3, range(38, 41))])
def test_the_gate_allows_for_noise(loss, refused):
    rng, users, outcomes = np.random.default_rng(0), np.arange(400), []
    for _ in range(40):
        theirs = (rng.random(400) < 0.3) * 1.0
        own = np.where(rng.random(400) < 0.2, rng.random(400) < 0.3, theirs)
        own *= rng.random(400) >= loss
        outcomes.append(Comparison("", 0, paired_bootstrap(own, theirs, users)).passed)
    assert outcomes.count(False) in refused


@pytest.mark.parametrize(
    ("served", "network", "passed", "outcome"),
    [
        (0.001, 0.001, True, "no worse"),
        (0.001, -0.002, True, "a little worse"),
        (0.001, -0.004, False, "worse"),
        (-0.002, 0.001, False, "no worse"),
    ],
)
def test_only_the_network_has_a_margin(served, network, passed, outcome):
    gains = (Estimate(high - 0.004, high - 0.008, high) for high in (served, network))
    comparison = Comparison("", 0.2, *gains, network_margin=0.003)
    assert comparison.passed == passed
    assert f"Its network alone is {outcome}:" in str(comparison)


def test_an_experiment_keeps_its_versions(updated, later, tmp_path, run_tigon):
    directory = copy_model(updated.directory.path, tmp_path / "model")
    control = directory.rollback()
    start_experiment(directory.path, updated.result.version, 0.5)
    files = write_files(later, tmp_path)
    done = run_tigon("train", *files, "--out", directory.path, "--update", "--keep=1")
    assert (done.status, directory.current(), len(directory.versions())) == (3, control, 3)
    assert f"{updated.result.version} is under test" in done.out


def test_no_new_events_is_no_error(model, stories, tmp_path, run_tigon):
    log, *_ = write_files(stories, tmp_path)
    done = run_tigon("train", log, "--out", model.path, "--update")
    assert (done.status, len(model.versions())) == (0, 1)
    assert "no event is later" in done.out


@pytest.mark.parametrize(
    ("rows", "settings", "cause"),
    [
        (slice(None, -230), {}, "takes 20 visits by returning users"),
        (slice(-240, None), {}, "need the old events too"),
        (slice(None), {"network.width": 16}, r"network.width was 32\), so a full run is needed"),
        (slice(None), {"recipe": "liger"}, "recipe was tigon"),
        (slice(None), {"input.text_columns": ["brand"]}, "other text columns"),
        (slice(None), {"split.kind": "leave-one-out"}, "holds out"),
    ],
)
def test_what_rules_an_update_out_is_named(model, later, rows, settings, cause):
    with pytest.raises(InputError, match=cause):
        plan(model, later.events[rows], later.items, settings)


def test_another_shops_log_is_refused(model, later):
    with pytest.raises(InputError, match="this log has 0 of that time and its items"):
        plan(model, later.events.with_columns(pl.col("item_id") + "-2"), None)


def test_some_versions_need_a_full_run(story_model, later, tmp_path):
    with pytest.raises(InputError, match="has no current version"):
        tigon.train(later.events, out=tmp_path / "none", update=True, quiet=True)
    with pytest.raises(InputError, match=r"a paper's model \(resid\)"):
        plan(ModelDirectory(story_model("resid")), later.events, later.items)
    released = ModelDirectory(first_release().unpack_models(tmp_path / "models") / MAIN_MODEL)
    with pytest.raises(InputError, match="bundle format 1"):
        plan(released, first_release().folder / "events.csv", None)


def test_a_version_supplies_its_own_catalogue(model, later):
    result = tigon.train(later.events, out=model.path, update=True, activate=False, quiet=True)
    assert codes_of(model.open(result.version)).keys() == set(later.items["item_id"])


def test_dropped_items_leave_the_other_codes_alone(model, later):
    dropped = pl.col("item_id").str.contains("cedar")
    prepared = plan(model, later.events.remove(dropped), later.items.remove(dropped)).prepared
    codes = dict(zip(prepared.catalogue.item_ids, map(tuple, prepared.codes), strict=True))
    assert {each for each, _ in codes.items() - codes_of(model.open()).items()} == set(LAMPS)
    warm = prepared.codes[: prepared.warm_count]
    assert len(np.unique(warm, axis=0)) == len(warm)
    assert warm[:, -1].max() < prepared.dimensions.code_sizes[-1] - 1


def test_new_types_and_erasures_are_reported_and_bring_a_full_run(model, later, capsys):
    kind = pl.when(pl.col("item_id") == "dune-bulb").then(pl.lit("wish")).otherwise(pl.lit("buy"))
    typed = later.events.with_columns(event_type=kind)
    planned = plan(model, typed, later.items, erased_at=[1, int(time.time())])
    assert "without 1 erased user." in capsys.readouterr().err
    assert ["'wish'" in each for each in planned.reasons_for_full_run(None)] == [True]
    assert plan(model, typed, later.items, full_when_due=True) is None
    assert plan(model, later.events, later.items, full_when_due=True) is not None


@pytest.mark.parametrize(
    ("changes", "lead", "erased_days", "cause"),
    [
        ({}, 1.2, 6, None),
        ({"updates": 25}, 1.2, 0, "in a row"),
        ({"placed_items": 26}, 1.2, 0, "26% more items"),
        ({"new_events": 510}, 1.2, 0, "51% more events"),
        ({}, 1.05, 0, "drift"),
        ({}, 1.2, 8, "erased 8 days ago"),
    ],
)
def test_when_a_full_run_is_due(changes, lead, erased_days, cause):
    now = time.time()
    lineage = Lineage(
        parent="b",
        full_run="a",
        full_run_started_at=now - 10 * DAY,
        full_run_events=1000,
        full_run_items=100,
        full_run_lead=1.1,
    )
    erased_at = [now - 11 * DAY, now - erased_days * DAY]
    reasons = replace(lineage, **changes).reasons_for_full_run(
        UpdateConfig(), Estimate(1, 0.9, lead), [], erased_at
    )
    assert [cause in each for each in reasons] == ([True] if cause else [])
