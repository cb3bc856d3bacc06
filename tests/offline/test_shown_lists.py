"""Training and evaluation on a planted site: its lists, its clicks and its two countries."""

import json
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import tigon
from tests.support.planted import (
    START,
    copy_model,
    listed,
    open_ranker,
    query_after,
    store,
    train_tiny,
)
from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import InputError
from tigon_models.query import Pin, Query
from tigon_models.timestamps import DAY, HOUR

ITEMS = [f"{country}-{number}" for country in ("de", "fr") for number in range(20)]
CUT, END = START + 20 * DAY, START + 24 * DAY
SETTINGS = {
    "training.steps": 30,
    "ranking.examples": 900,
    "ranking.gate_visits": 150,
    "input.context_columns": ["country", "device"],
}


@pytest.fixture(scope="module")
def site():
    """People click their own country's items, and in this site's lists the last is the best."""
    rng, events, lists = np.random.default_rng(0), [], []
    for time in np.sort(rng.choice(END - START, 4000, replace=False)) + START:
        user = int(rng.integers(700))
        country, device = ("de", "fr")[user % 2], rng.choice(["phone", "desk"])
        clicked = f"{country}-{min(rng.integers(20, size=2))}"
        others = rng.choice([each for each in ITEMS if each != clicked], 5, replace=False).tolist()
        others.insert(5 if rng.random() < 0.7 else int(rng.integers(5)), clicked)
        events.append((f"u{user}", clicked, int(time), country, device))
        lists.append((f"u{user}", int(time), "|".join(others), clicked, country))
    columns = ["user_id", "item_id", "timestamp", "country", "device"]
    events = pl.DataFrame(events, columns, orient="row")
    lists = pl.DataFrame(
        lists, ["user_id", "timestamp", "shown", "clicked", "country"], orient="row"
    )
    return SimpleNamespace(events=events, lists=lists)


@pytest.fixture(scope="module")
def model(site, trained_once):
    data = SimpleNamespace(events=site.events.filter(pl.col("timestamp") < CUT), items=None)
    return trained_once("shown-lists", SETTINGS, data=data, shown=site.lists)


def evaluated(model, events, shown, **options):
    reading = {"context_columns": ["country"]}
    options = {"max_targets": 200, "quiet": True, "input_settings": reading} | options
    return tigon.evaluate(model, events, shown=shown, **options)


def visitor(ranker, **fields):
    return listed(ranker.recommend(Query(item_ids=[], timestamps=[], now=CUT + HOUR, **fields)))


def test_the_model_learns_from_lists_what_no_count_knows(model, site):
    result = evaluated(model, site.events, site.lists)
    assert result.shown.ratio.low > 1.3
    gate = open_ranker(model).bundle.manifest.metrics["validation"]
    assert gate["shown"]["ratio"]["value"] > 1.3
    assert "shown lists" in gate["summary"]


def test_a_list_is_ranked_before_the_events_of_its_own_second(model, site, tmp_path):
    def ranked(events):
        evaluated(model, events, lists, lists=tmp_path / "lists.jsonl", baselines=False)
        return json.loads((tmp_path / "lists.jsonl").read_text().splitlines()[-1])

    lists = site.lists.filter(pl.col("timestamp") < CUT + 6 * HOUR).drop("clicked")
    events = site.events.head(len(lists))
    other = (
        events["item_id"].clone().scatter(len(lists) - 1, _unclicked(site.lists[len(lists) - 1]))
    )
    first, second = ranked(events), ranked(events.with_columns(other))
    assert first["targets"] != second["targets"]
    assert (first["items"], first["scores"]) == (second["items"], second["scores"])


def _unclicked(row):
    return next(each for each in row["shown"][0].split("|") if each != row["clicked"][0])


def test_a_first_time_visitor_gets_their_places_bestsellers(model):
    ranker = open_ranker(model)
    for country in ("de", "fr"):
        items = visitor(ranker, context={"country": country, "device": "phone"})
        assert all(item.startswith(country) for item in items)
    assert visitor(ranker, context={"country": "is"}) == visitor(ranker)
    priors = ranker.model.counts.contexts.priors
    assert priors["device"] > 20 * priors["country"]


def test_an_update_keeps_what_the_lists_taught(model, site, tmp_path):
    directory = copy_model(model, tmp_path / "model")
    parent = directory.open()
    events = site.events.filter(pl.col("timestamp") < CUT + DAY)
    result = train_tiny(events, None, directory.path, SETTINGS, update=True, activate=False)
    child = directory.open(result.version)
    assert child.manifest.shown == parent.manifest.shown
    counts = (each.array("counts/shows/counts")[0] for each in (parent, child))
    np.testing.assert_array_equal(*counts)
    assert "context_lift" in child.manifest.hybrid.features

    options = {"update": True, "activate": False, "shown": site.lists}
    child = directory.open(
        train_tiny(site.events, None, directory.path, SETTINGS, **options).version
    )
    assert child.manifest.shown != parent.manifest.shown
    assert child.manifest.metrics["validation"]["shown"]["ratio"]["value"] > 1.3


def test_the_command_prints_the_lists_scores(model, site, tmp_path, run_tigon):
    site.events.write_csv(events := tmp_path / "events.csv")
    site.lists.write_csv(lists := tmp_path / "shown.csv")
    options = "--shown", lists, "--max-targets=30", "--report", tmp_path / "report.html"
    ran = run_tigon("evaluate", model, events, *options)
    assert ran.status == 0
    assert all(each in ran.out for each in ("MRR", "click rate, 1 hour", "30 lists"))
    assert "Shown lists" in (tmp_path / "report.html").read_text()


def test_lists_that_the_model_has_learned_are_not_scored(model, site):
    with pytest.raises(InputError, match="no list after the training data"):
        evaluated(model, site.events, site.lists.filter(pl.col("timestamp") < CUT - HOUR))


def test_a_model_without_lists_keeps_a_given_order_and_its_unknown_items(story_model):
    ranker = open_ranker(story_model())
    store(ranker, ItemRecord(item_id="birch-bag", attributes={}, deleted=True))
    given = ["x", "birch-bag", "cedar-lens", "y", "novel-ink", "z", "alder-ink"]

    def ranked(**fields):
        fields = {"candidates": given, "candidates_ranked": True, "exclude_seen": False} | fields
        return listed(ranker.recommend(query_after("alder-ink", wait=HOUR, **fields)))

    whole = ranked()
    assert set(whole) == set(given) - {"birch-bag"}
    assert [each for each in whole if each in "xyz"] == ["x", "y", "z"]
    assert whole.index("alder-ink") < whole.index("y")
    assert ranked(k=2) + ranked(k=9, offset=2) == whole
    assert ranked(pin=[Pin("novel-ink", 5)])[4] == "novel-ink"
    assert ranked(filter={"brand": "cedar"}) == ["cedar-lens"]
    assert "x" not in ranked(exclude=["x"]) + ranked(candidates_ranked=False)
