"""Which events train, validate and test, and that the last kind never reaches a model."""

import numpy as np
import polars as pl
import pytest

from tests.support.planted import event_frame, open_ranker, query_after, recipe_settings, train_tiny
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.errors import InputError
from tigon_models.timestamps import DAY
from tigon_offline.config.schema import SplitConfig
from tigon_offline.data.held_out import unseen_targets
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.data.simulation import simulate_shop
from tigon_offline.data.splits import hide_items, split_log

IS_LAST = pl.col("timestamp") == pl.col("timestamp").max().over("user_id")


@pytest.fixture(scope="module")
def dataset(shop):
    return read_dataset(shop.events, shop.items)[0]


def log_of(**histories):
    rows = [
        (user, item, 1_700_000_000 + place)
        for user, items in histories.items()
        for place, item in enumerate(items)
    ]
    return read_dataset(event_frame(rows))[0].log


def roles(split):
    letters = np.where(split.training, "t", "-")
    letters[split.validation], letters[split.test] = "V", "T"
    return ["".join(part) for part in np.split(letters, split.log.offsets[1:-1])]


def test_leave_one_out_tests_the_last_event_and_validates_the_one_before():
    log = log_of(a="p", b="pq", c="pqr", d="pqrsp")
    assert roles(split_log(log, SplitConfig(kind="leave-one-out"))) == ["t", "tt", "tVT", "tttVT"]


def test_filters_come_before_the_split():
    log = log_of(a="pqpqpq", b="pqxp", c="yzp")
    split = split_log(log, SplitConfig(kind="leave-one-out", k_core=2, last_events=4))
    assert roles(split) == ["ttVT", "tVT"]
    assert split.log.timestamps[:4].tolist() == log.timestamps[2:6].tolist()


def test_a_time_split_tests_only_what_comes_after_all_else(dataset):
    split = split_log(dataset.log, SplitConfig(kind="time", test_share=0.2))
    times = split.log.timestamps
    assert max(times[split.training].max(), times[split.validation].max()) < times[split.test].min()
    assert len(split.test) / len(times) == pytest.approx(0.2, abs=0.02)
    assert (split.log.positions[split.test] > 0).all()


def test_by_default_a_small_sample_of_last_events_validates_and_no_item_turns_cold(dataset):
    split = split_log(log := dataset.log, SplitConfig())
    assert not len(split.test)
    assert 0.02 < len(split.validation) / len(log) < 0.06
    assert split.training.sum() + len(split.validation) == len(log)
    assert set(split.validation) <= set(log.offsets[1:] - 1)
    assert set(log.items[split.training]) == set(log.items)


def test_hidden_items_leave_with_all_their_events(dataset):
    split = split_log(dataset.log, SplitConfig(kind="leave-one-out"))
    rest, catalogue = hide_items(split, dataset.catalogue, 0.2)
    assert len(catalogue) / len(dataset.catalogue) == pytest.approx(0.8, abs=0.05)
    kept = set(catalogue.item_ids)
    before = dataset.catalogue.item_ids.gather(split.log.items[split.training])
    after = catalogue.item_ids.gather(rest.log.items[rest.training])
    assert after.to_list() == [item_id for item_id in before if item_id in kept]
    assert not rest.training[[*rest.validation, *rest.test]].any()


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (SplitConfig(kind="leave-one-out"), "users with 3 events"),
        (SplitConfig(kind="time"), "events after the cut"),
        (SplitConfig(k_core=5), "5-core"),
    ],
)
def test_a_split_that_leaves_nothing_says_why(config, cause):
    with pytest.raises(InputError, match=cause):
        split_log(log_of(a="pq", b="qp"), config)


def test_a_bundle_is_scored_only_on_held_out_or_later_events(shop, shop_model, dataset):
    bundle = ModelDirectory(shop_model).open()
    validation = split_log(dataset.log, SplitConfig(), catches_up=True).validation
    assert unseen_targets(dataset, bundle)[1].tolist() == validation.tolist()

    future = shop.events["timestamp"].max() + DAY
    later = event_frame([("customer-0", "alder-pro-tent", future)])
    longer, targets, _ = unseen_targets(read_dataset(pl.concat([shop.events, later]))[0], bundle)
    assert longer.log.timestamps[targets].tolist() == [future]

    drawn = pl.col("timestamp").is_in(dataset.log.timestamps[validation].tolist())
    with pytest.raises(InputError, match="held out"):
        unseen_targets(read_dataset(shop.events.filter(~drawn))[0], bundle)


def learned(events, items, out, recipe):
    """Return every learned byte of a bundle, and some of its predictions."""
    settings = recipe_settings(recipe) | {"training.steps": 10, "training.calibration_share": 0.05}
    train_tiny(events, items, out, settings, split="leave-one-out")
    ranker = open_ranker(out)
    folder = ranker.bundle.path
    files = [*folder.rglob("*.npy"), folder / "network.safetensors", folder / "item_ids.json"]
    parts = {str(path.relative_to(folder)): path.read_bytes() for path in files}
    del parts["arrays/held_out.npy"]  # names the test events, for `tigon evaluate`
    answers = ranker.recommend_many([query_after(item_id) for item_id in items["item_id"][:40]])
    manifest = ranker.bundle.manifest
    # An item without events counts as added when the run took place.
    parts["arrays/added.npy"] = ranker.bundle.array("added")[: manifest.warm_count].tolist()
    return parts | {"lists": [a.items for a in answers], "fit": (manifest.hybrid, manifest.gaps)}


@pytest.mark.parametrize("recipe", ["tigon", "chronosid"])
def test_test_targets_and_their_times_change_nothing_that_is_learned(tmp_path, recipe):
    events, items = simulate_shop(users=150)
    rng = np.random.default_rng(0)

    def scrambled(chosen):
        others = items["item_id"].gather(rng.integers(len(items), size=len(events)))
        delays = pl.Series(rng.integers(400 * DAY, size=len(events)))
        return events.with_columns(
            item_id=pl.when(chosen).then(others).otherwise("item_id"),
            timestamp=pl.col("timestamp") + delays * IS_LAST,
        )

    original = learned(events, items, tmp_path / "original", recipe)
    changed = learned(scrambled(IS_LAST), items, tmp_path / "changed", recipe)
    assert [name for name in original if original[name] != changed[name]] == []
    if recipe == "tigon":  # the comparison does notice one user's training events
        control = learned(scrambled(pl.col("user_id") == "customer-0"), items, tmp_path, recipe)
        assert original["network.safetensors"] != control["network.safetensors"]
