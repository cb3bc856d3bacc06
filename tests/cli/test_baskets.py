"""Baskets and event types in requests, batch jobs and evaluations, on the demo's simulated shop."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tigon
from tests.support.planted import listed
from tests.support.processes import Service
from tests.support.shop import BOUGHT_AT, INK, MODES, PRINTER, ok, refused
from tigon_models.timestamps import DAY
from tigon_offline.config.schema import SplitConfig
from tigon_offline.data.held_out import describe_split, held_out_keys
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.data.simulation import simulate_shop
from tigon_offline.data.splits import filter_log, split_log
from tigon_offline.evaluation.evaluation_set import EvaluationSet

VIEW = {"item_id": PRINTER, "timestamp": BOUGHT_AT - 60, "event_type": "View"}
BASKET = [
    {"item_id": item_id, "timestamp": BOUGHT_AT + n, "quantity": n + 1, "value": 9.5, "order_id": 7}
    for n, item_id in enumerate([PRINTER, INK, "corvid-pro-tent", INK])
]


@pytest.fixture(scope="module")
def orders():
    """Every seventh customer returns the last line bought."""
    events, items = simulate_shop(users=200, baskets=True)
    last = events.group_by("user_id", maintain_order=True).last().gather_every(7)
    returns = last.with_columns(pl.col("timestamp") + DAY, -pl.col("quantity"))
    return SimpleNamespace(events=pl.concat([events, returns]), items=items)


@pytest.fixture(scope="module")
def model(trained_once, orders):
    return trained_once("basket-model", {"training.steps": 20}, data=orders, split="leave-one-out")


@pytest.fixture(scope="module")
def recommender(model):
    return tigon.Recommender.load(model)


def test_the_demos_shop_has_baskets_types_and_repeats():
    events, items = simulate_shop(users=200, baskets=True)
    dataset, report = read_dataset(events, items)
    assert dataset.log.type_names == ("purchase", "view", "cart")
    assert report.describe()["baskets"] > 50
    assert not report.warnings()
    bought = events.filter(event_type="purchase")
    assert bought.select("user_id", "item_id").is_duplicated().sum() > 100
    assert bought["quantity"].max() > 1
    assert bought["value"].min() > 0


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("tie", [{}, {"order_id": None, "timestamp": BOUGHT_AT}])
def test_a_baskets_line_order_changes_no_answer(recommender, mode, tie):
    def answer(order):
        history = [VIEW, *(BASKET[line] | tie for line in order)]
        return recommender.recommend(history, mode=mode, now=BOUGHT_AT + 600)

    assert answer([0, 1, 2, 3]) == answer([3, 2, 1, 0]) == answer([2, 0, 3, 1])


def test_the_service_takes_the_same_fields(model, recommender):
    body = {"history": [VIEW, *BASKET], "now": "unknown", "predict": "purchase"}
    with Service(model) as service:
        client = service.client
        items = ok(client.post("/recommend", json=body))["items"]
        assert [item["item_id"] for item in items] == listed(recommender.recommend(**body))
        facts = ok(client.get("/model"))
        assert (facts["event_types"], facts["ties"]) == (["purchase", "view", "cart"], "basket")
        assert "purchase" in refused(client.post("/recommend", json=body | {"predict": "x"}), 422)
        for field, bad in (("quantity", "2"), ("value", 1e300), ("order_id", [1])):
            response = client.post("/recommend", json={"history": [VIEW | {field: bad}]})
            assert refused(response, 422).startswith(f"history[0].{field}:")


@pytest.mark.parametrize(
    "form", [list, pl.DataFrame, pd.DataFrame, lambda rows: pd.DataFrame(rows).convert_dtypes()]
)
def test_mappings_and_frames_carry_the_columns(recommender, form):
    query = recommender.query(form([VIEW, *BASKET[:2]]))
    assert query.event_types == ["View", None, None]
    assert (query.quantities, query.values) == ([None, 1, 2], [None, 9.5, 9.5])
    assert query.order_ids == [None, "7", "7"]


def test_a_frames_odd_column_is_left_out(recommender, caplog):
    frame = pl.DataFrame(BASKET).with_columns(value=pl.lit("high"), order_id=pl.lit([1]))
    query = recommender.query(frame)
    assert (query.values, query.order_ids, query.quantities) == (None, None, [1, 2, 3, 4])
    assert "'value' is left out" in caplog.text


def test_recommend_sends_each_users_columns(model, recommender, run_tigon, tmp_path):
    events, out = tmp_path / "log.csv", tmp_path / "lists.csv"
    pl.DataFrame([VIEW, *BASKET]).with_columns(user_id=1).write_csv(events)
    arguments = ["recommend", model, events, "--out", out, "--now", "unknown", "--predict"]
    assert run_tigon(*arguments, "cart").status == 0
    history = [VIEW, *(line | {"event_type": "purchase"} for line in BASKET)]  # order lines
    expected = recommender.recommend(history, now="unknown", predict="cart")
    assert pl.read_csv(out)["score"].to_list() == pytest.approx([i.score for i in expected.items])
    assert "predict: not an event type" in run_tigon(*arguments, "wish").err


def test_evaluation_predicts_no_line_from_its_basket(model, recommender, orders, tmp_path):
    lists = tmp_path / "lists.jsonl"
    options = {"quiet": True, "seen": "removed", "now": "given", "max_targets": 40}
    result = tigon.evaluate(model, orders.events, lists=lists, **options)
    assert result.events == "each user's held-out last visit"
    assert not any("training events" in note for note in result.notes)
    for line in map(json.loads, lists.read_text().splitlines()):
        request, own = line["request"], orders.events.filter(user_id=line["user_id"])
        earlier = own.filter(pl.col("timestamp") < own["timestamp"].max()).sort(
            "timestamp", "item_id"
        )
        sent = pl.DataFrame(request["history"]).sort("timestamp", "item_id")
        for column in ("item_id", "event_type", "quantity"):
            assert sent[column].to_list() == earlier[column].to_list()
        assert listed(recommender.recommend(**request)) == line["items"]


def test_shuffling_each_baskets_lines_changes_no_figure(model, orders):
    options = {"quiet": True, "seen": "kept", "max_targets": 40, "analysis_targets": 4}
    shuffled = orders.events.sample(fraction=1, shuffle=True, seed=0)
    first, second = (
        tigon.evaluate(model, events, analyses=True, **options)
        for events in (orders.events, shuffled)
    )
    assert first == second


@pytest.mark.parametrize("catches_up", [False, True])
@pytest.mark.parametrize("kind", ["leave-one-out", "time"])
def test_a_split_is_found_again_in_whole_visits(orders, kind, catches_up):
    dataset, config = read_dataset(orders.events)[0], SplitConfig(kind=kind)
    split = split_log(log := dataset.log, config, catches_up=catches_up)
    manifest = SimpleNamespace(trained_on=describe_split(split, config))
    bundle = SimpleNamespace(
        manifest=manifest, array=lambda _: held_out_keys(dataset, split, config)
    )
    found = EvaluationSet.of(SimpleNamespace(bundle=bundle), dataset)
    assert np.array_equal(found.unseen, split.test)
    assert np.array_equal(found.training_events, split.learned)
    assert manifest.trained_on["events"] == split.learned.sum()
    assert not log.returns[found.unseen].any()
    assert not split.learned[log.visit_starts[found.unseen]].any()


def test_last_events_keeps_a_basket_at_the_cut_whole():
    frame = pl.DataFrame({"user": 1, "item": range(5), "time": [0, 9, 9, 9, 20]})
    log = read_dataset(frame.with_columns(pl.col("time") + BOUGHT_AT))[0].log
    assert filter_log(log, SplitConfig(last_events=2)).items.tolist() == [1, 2, 3, 4]
    assert len(filter_log(replace(log, visits=None), SplitConfig(last_events=2))) == 2
