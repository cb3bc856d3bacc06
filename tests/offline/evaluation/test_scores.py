import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import tigon
from tests.support.planted import listed, open_ranker, train_tiny
from tigon.cli.main import app
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.errors import InputError, RequestError
from tigon_models.ranker import Ranker
from tigon_offline.config.schema import SplitConfig
from tigon_offline.data.splits import hide_items, split_log
from tigon_offline.evaluation.evaluation_set import EvaluationSet, QuerySettings

QUICK = {"quiet": True, "seen": "removed", "baselines": False, "max_targets": 100}


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_figures_are_those_of_lists_that_a_client_gets(shop, held_out_model, tmp_path):
    lists = tmp_path / "lists.jsonl"
    options = {"max_targets": 60, "now": "given", "mode": "liger", "beam": 12}
    result = tigon.evaluate(held_out_model, shop.events, lists=lists, quiet=True, **options)
    recommender, lines = tigon.Recommender.load(held_out_model), read_lines(lists)
    for line in lines:
        request = line["request"]
        assert (request["mode"], request["beam"]) == ("liger", 12)
        assert [item.item_id for item in recommender.recommend(**request).items] == line["items"]
        own = shop.events.filter(user_id=line["user_id"]).select("item_id", "timestamp").to_dicts()
        target = {"item_id": line["target"], "timestamp": request["now"]}
        assert [*request["history"], target] == own[: len(request["history"]) + 1]
    for seen in ("kept", "removed"):
        own = [line for line in lines if line["request"]["exclude_seen"] == (seen == "removed")]
        places = [x["items"].index(x["target"]) for x in own if x["target"] in x["items"]]
        assert len(own) == 60
        recall, ndcg = (result.metric(name, seen=seen).value for name in ("recall@5", "ndcg@10"))
        assert recall == pytest.approx(sum(place < 5 for place in places) / 60)
        assert ndcg == pytest.approx(sum(1 / np.log2(place + 2) for place in places) / 60)
    assert result.metric().low > result.metric(system="co-occurrence").value
    assert result.events == "each user's held-out last event"


def test_a_model_of_the_whole_log_is_scored_as_it_was_before_it_caught_up(
    shop, shop_model, tmp_path
):
    earlier = ModelDirectory(shop_model).open().before_catch_up()
    lists = tmp_path / "lists.jsonl"
    result = tigon.evaluate(shop_model, shop.events, lists=lists, now="given", **QUICK)
    (note,) = result.notes
    assert "before it caught up" in note
    assert (result.model.directory, result.model.version) == (shop_model.name, earlier.version)
    recommender = tigon.Recommender(Ranker(earlier))
    for line in read_lines(lists):
        assert line["request"]["now"] > earlier.manifest.trained_on["last_timestamp"]
        assert listed(recommender.recommend(**line["request"])) == line["items"]


def test_the_validation_sample_comes_with_a_warning(stories, story_model):
    result = tigon.evaluate(story_model("resid"), stories.events, **QUICK)
    assert result.events == "the validation sample"
    assert any("optimistic" in note for note in result.notes)


@pytest.mark.parametrize("model", ["shop_model", "held_out_model", "dense_model"])
def test_baselines_get_exactly_the_events_that_the_model_trained_on(model, dataset, request):
    evaluation_set = EvaluationSet.of(open_ranker(request.getfixturevalue(model)), dataset)
    config = SplitConfig(**evaluation_set.trained_on["split"])
    split = split_log(dataset.log, config, catches_up=evaluation_set.trained_on["caught_up"])
    assert np.array_equal(
        evaluation_set.unseen, split.validation if config.kind == "none" else split.test
    )
    split, _ = hide_items(split, dataset.catalogue, config.hidden_items)
    learned = split.learned.copy()
    if config.kind == "none":  # the validation events are the targets
        learned[split.validation] = False
    assert np.array_equal(evaluation_set.training_log.timestamps, split.log.timestamps[learned])


def test_hidden_items_are_misses_until_they_are_registered(shop, held_out_model):
    options = QUICK | {"max_targets": 400}
    without = tigon.evaluate(held_out_model, shop.events, **options)
    unknown = without.scores["removed"]["unknown"].targets
    assert unknown > 5
    assert without.metric(group="unknown").value == 0
    assert any(f"counted as misses: {unknown}." in note for note in without.notes)

    given = tigon.evaluate(held_out_model, shop.events, shop.items, **options)
    counts = {name: group.targets for name, group in given.scores["removed"].items()}
    assert counts["new"] == unknown
    assert counts["all"] == counts["warm"] + counts["cold"] + counts["new"] == 400
    assert given.metric(group="new").value > 0.2
    assert given.notes == []


def test_items_are_registered_with_their_given_vectors_and_not_from_the_log(shop, tmp_path):
    vectors = np.random.default_rng(0).normal(size=(len(shop.items), 8)).tolist()
    items = shop.items.select("item_id", embedding=pl.Series(vectors))
    settings = {"split.hidden_items": 0.05, "training.steps": 2, "network.sid_head": False}
    train_tiny(shop.events, items, tmp_path, settings, split="leave-one-out")
    known = pl.col("item_id").is_in(open_ranker(tmp_path).catalogue.item_ids)
    hidden = items.filter(~known)
    no_vector = hidden[0].with_columns(embedding=pl.lit(None, hidden["embedding"].dtype))
    offered = pl.concat([items.filter(known), no_vector, hidden[1:4]])

    result = tigon.evaluate(tmp_path, shop.events, offered, **QUICK)
    assert result.model.registered_items == 3
    assert any("embedding of 8 numbers: 1." in note for note in result.notes)


def test_newer_events_alone_are_scored_without_baselines(shop, shop_model):
    hourly = shop.events["timestamp"].max() + 3600 * pl.int_range(1, 61)
    newer = shop.events.head(60).with_columns(timestamp=hourly)
    result = tigon.evaluate(shop_model, newer, quiet=True)
    assert result.events == "events after the training data"
    assert result.targets == 60 - newer["user_id"].n_unique()
    assert list(result.scores["kept"]["all"].systems) == ["model"]
    assert any("no baseline" in note for note in result.notes)


def test_training_events_are_refused(shop, held_out_model):
    firsts = shop.events.group_by("user_id", maintain_order=True).head(2)
    with pytest.raises(InputError, match="none of these events is held out"):
        tigon.evaluate(held_out_model, firsts, **QUICK)


def test_models_are_compared_on_the_targets_that_neither_saw(
    shop, dataset, held_out_model, dense_model
):
    evaluation_sets = [
        EvaluationSet.of(open_ranker(model), dataset) for model in (held_out_model, dense_model)
    ]
    shared = np.intersect1d(*(evaluation_set.unseen for evaluation_set in evaluation_sets))
    assert 0 < len(shared) < min(len(evaluation_set.unseen) for evaluation_set in evaluation_sets)
    first, second = (
        evaluation_set.take(np.isin(evaluation_set.unseen, shared))
        .sample(100)
        .ranks(QuerySettings(exclude_seen=True))
        for evaluation_set in evaluation_sets
    )

    result = tigon.evaluate(held_out_model, shop.events, against=dense_model, **QUICK)
    assert result.available_targets == len(shared)
    change = result.scores["removed"]["all"].difference["recall@10"]
    assert change.value == pytest.approx((first < 10).mean() - (second < 10).mean())
    assert change.low < change.value < change.high


def test_the_command_prints_tables_or_json(shop, held_out_model, tmp_path):
    shop.events.rename({"user_id": "who"}).write_csv(events := tmp_path / "events.csv")
    command = ["evaluate", str(held_out_model), str(events), "--user-column", "who"]
    command += ["--max-targets", "30", "--against", str(held_out_model)]
    found = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    everything = found["scores"]["kept"]["all"]
    assert (found["format"], found["now"], everything["targets"]) == (1, "unknown", 30)
    assert everything["difference"]["ndcg@10"]["high"] == 0
    figure = everything["systems"]["model"]["ndcg@10"]["value"]
    text = CliRunner().invoke(app, command).stdout
    for expected in (
        f"{figure:.4f}"[1:],
        "30 users, a fixed random sample",
        "recently popular",
        "difference",
    ):
        assert expected in text


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"now": "noon"}, InputError, "--now: .*'unknown' or 'given'"),
        ({"max_targets": 0}, InputError, "--max-targets"),
        ({"bean": 3}, InputError, "--bean: there is no such option"),
        ({"report": "no/such/page.html"}, InputError, "--report .* folder that exists"),
        ({"mode": "generative"}, RequestError, "mode: .* use dense"),
        ({"analyses": True, "category_column": "aisle"}, InputError, "--category-column"),
    ],
)
def test_a_bad_option_is_named(shop, dense_model, options, error, message):
    with pytest.raises(error, match=message):
        tigon.evaluate(dense_model, shop.events, **QUICK | options)
