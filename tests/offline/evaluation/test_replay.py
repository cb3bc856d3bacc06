import json
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import tigon
from tests.released.release import first_release
from tests.support.planted import listed, open_ranker
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.errors import InputError
from tigon_models.ranker import Ranker
from tigon_models.timestamps import DAY
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.simulation import simulate_shop
from tigon_offline.evaluation import gate
from tigon_offline.evaluation.intervals import Estimate
from tigon_offline.evaluation.replay.questions import draw_questions
from tigon_offline.evaluation.replay.run import Replay
from tigon_offline.evaluation.replay.visits import Visits
from tigon_offline.evaluation.results import verdict

QUICK = {"replay": True, "quiet": True, "max_targets": 40}


@pytest.fixture(scope="module")
def earlier(shop_model):
    return ModelDirectory(shop_model).open().before_catch_up()


def test_changing_every_later_event_changes_no_earlier_list(dataset, earlier):
    log, since = dataset.log, earlier.manifest.trained_on["last_timestamp"]
    questions = draw_questions(Visits(dataset), log.timestamps > since, 40, by_type=False)
    times = log.timestamps[[each.visit for each in questions]]
    moment = times[len(times) // 2]

    def lists(items):
        replay = Replay(Visits(Dataset(replace(log, items=items), dataset.catalogue)), questions)
        served = replay.serve(Ranker(earlier), since=since, live=True)
        simple = replay.baselines(log.timestamps <= since, live=True, exclude_seen=False)
        return [(each[2].items, others) for each, others in zip(served, simple, strict=True)]

    others = (log.items + 1) % len(dataset.catalogue)
    before, after = lists(log.items), lists(np.where(log.timestamps >= moment, others, log.items))
    asked = np.count_nonzero(times <= moment)
    assert before[:asked] == after[:asked]
    assert before[-1][0] != after[-1][0]
    assert before[-1][1] != after[-1][1]


def test_figures_are_those_of_the_recorded_lists(trained_once, tmp_path):
    events, items = simulate_shop(users=200, baskets=True)
    data = SimpleNamespace(events=events, items=items)
    model = trained_once("replay-baskets", {"training.steps": 20}, data=data)
    earlier = ModelDirectory(model).open().before_catch_up()
    result = tigon.evaluate(model, events, lists=tmp_path / "lists", **QUICK)
    assert {"whole", "new", "type: cart", "type: purchase"} <= result.replay["live"].keys()
    assert any("before it caught up" in note for note in result.notes)
    lines = list(map(json.loads, (tmp_path / "lists").read_text().splitlines()))
    catalogue = earlier.manifest.item_count
    for counts, groups in result.replay.items():
        times = [line["request"]["now"] for line in lines if line["counts"] == counts]
        assert times == sorted(times)
        assert times[0] > earlier.manifest.trained_on["last_timestamp"]
        for name, group in groups.items():
            own = [line for line in lines if (line["counts"], line["group"]) == (counts, name)]
            hits = sum(len({*line["items"]} & {*line["targets"]}) for line in own)
            precision = result.metric("precision@10", group=name, counts=counts)
            assert (len(own), hits / 10 / len(own)) == pytest.approx(
                (group.visits, precision.value)
            )
            shown = {item for line in own for item in line["items"]}
            assert group.coverage["model"] == pytest.approx(len(shown) / catalogue)
            ndcg = {system: each["ndcg@10"].value for system, each in group.systems.items()}
            model = ndcg.pop("model")
            assert ndcg[group.best_baseline] == max(ndcg.values())
            assert not group.ratio or group.ratio.value == pytest.approx(model / max(ndcg.values()))
    recommender = tigon.Recommender(Ranker(earlier))
    for line in lines:
        if line["counts"] == "frozen":
            assert listed(recommender.recommend(**line["request"])) == line["items"]
        request, kind = line["request"], line["group"].partition("type: ")[2]
        assert request.get("predict", "") == kind
        assert all(event["timestamp"] < request["now"] for event in request["history"])
        if line["group"] == "new":
            seen = {event["item_id"] for event in request["history"]}
            assert seen.isdisjoint(line["items"] + line["targets"])


def test_only_live_counts_follow_a_new_item(shop, shop_model):
    """After the log ends, one customer after another buys an item that no catalogue has."""
    buyers = shop.events.unique("user_id", keep="last", maintain_order=True).head(40)
    start = shop.events["timestamp"].max() + DAY
    rush = buyers.with_columns(item_id=pl.lit("fad"), timestamp=start + pl.int_range(40) * 60)
    result = tigon.evaluate(shop_model, pl.concat([shop.events, rush]), **QUICK)
    assert (result.notes, result.model.registered_items) == ([], 1)
    trend = {"name": "ndcg@10", "system": "trending, 15 minutes"}
    assert result.metric(**trend).value == pytest.approx(39 / 40)
    assert result.metric(**trend, counts="frozen").value == 0
    assert result.metric("ndcg@10").value > result.metric("ndcg@10", counts="frozen").value


def test_the_command_prints_tables_json_and_a_page(shop, shop_model, run_tigon, tmp_path):
    shop.events.write_csv(events := tmp_path / "events.csv")
    command = ["evaluate", shop_model, events, "--replay", "--max-targets", 15]
    command += ["--against", shop_model, "--mode", "dense"]
    found = json.loads(run_tigon(*command, "--json").out)
    assert (found["format"], found["targets"], found["model"]["mode"]) == (1, 15, "dense")
    assert found["replay"]["live"]["whole"]["ratio_to_other"] == {"value": 1, "low": 1, "high": 1}
    figure = found["replay"]["frozen"]["new"]["systems"]["model"]["ndcg@10"]["value"]
    text = run_tigon(*command, "--report", page := tmp_path / "page.html").out
    trained = ModelDirectory(shop_model).open().describe()["metrics"]["validation"]["summary"]
    for shown in (" ".join(text.split()), page.read_text()):
        for expected in (f"{figure:.4f}", "Whole visits, live counts", "Dead stock"):
            assert expected in shown
        assert found["verdict"] in shown
        assert trained not in shown


def test_a_model_of_the_first_release_is_replayed(tmp_path):
    release = first_release()
    events = pl.read_csv(release.folder / "events.csv").head(60)
    newer = events.with_columns(pl.col("timestamp") + 900 * DAY)
    result = tigon.evaluate(release.unpack_models(tmp_path) / "tigon", newer, **QUICK)
    assert result.metric(counts="frozen").value > 0
    assert result.metric(counts="live").value > 0
    assert any("give the whole log" in note for note in result.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "--split time"), ({"seen": "kept"}, "--seen"), ({"analyses": True}, "--analyses")],
)
def test_what_replay_cannot_do_is_refused(shop, held_out_model, options, message):
    with pytest.raises(InputError, match=message):
        tigon.evaluate(held_out_model, shop.events, **QUICK | options)


def test_a_late_gate_scores_a_smaller_fair_sample(dataset, earlier, monkeypatch):
    counted = dataset.log.timestamps <= earlier.manifest.trained_on["last_timestamp"]

    def run(most, checks_in_time):
        monkeypatch.setattr(gate, "MIN_VISITS", 20)
        late = (check >= checks_in_time for check in range(1000))
        targets = np.flatnonzero(~counted)
        return gate.run_gate(
            Ranker(earlier),
            dataset,
            targets,
            counted,
            live=True,
            out_of_time=late.__next__,
            most=most,
        )

    assert run(60, 10) == run(20, math.inf)
    whole = run(60, math.inf)
    replay = Replay(v := Visits(dataset), draw_questions(v, ~counted, 60, by_type=False))
    replayed = replay.visit_scores(Ranker(earlier), live=True)["whole"].values
    assert whole.events == 60
    assert {"model", "most popular", "recently popular", "co-occurrence"} <= whole.ndcg.keys()
    assert whole.ndcg == pytest.approx({n: replayed[n]["ndcg@10"].mean() for n in whole.ndcg})


def test_the_gates_figures_are_in_the_bundle(shop_model):
    found = open_ranker(shop_model).bundle.describe()["metrics"]["validation"]
    model, best = found["ndcg"]["model"], found["ndcg"][found["best_baseline"]]
    assert found["counts"] == "live"
    assert found["ratio"]["value"] == pytest.approx(model / best)
    assert f"{model:.4f}, against {best:.4f}" in found["summary"]


@pytest.mark.parametrize(
    ("model", "interval", "ending"),
    [
        (0.3, (1.2, 1.8), "The model wins."),
        (0.3, (0.9, 1.8), "The model wins, by a margin that may be chance."),
        (0.1, (0.4, 0.6), "Counting wins: the model does not beat it."),
        (0.2, (0.9, 1.1), "The model does not beat counting."),
    ],
)
def test_the_verdict_says_who_wins(model, interval, ending):
    ratio = Estimate(model / 0.2, *interval)
    assert verdict({"model": model, "trend": 0.2}, "trend", ratio).endswith(ending)
