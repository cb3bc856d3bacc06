"""A full run replaces no good model with a poor one, and brings no erased user back."""

import time

import polars as pl
import pytest

import tigon
from tests.cli.test_stored_events import events_at
from tests.support.planted import (
    FITTED,
    copy_model,
    recipe_settings,
    tiny_options,
    train_tiny,
    write_files,
)
from tigon import training
from tigon_service.events.event import Event


class Read(Exception):
    """Ends a run once it has its data."""


@pytest.fixture
def model(story_model, tmp_path):
    return copy_model(story_model(), tmp_path / "model")


@pytest.fixture
def trained_on(monkeypatch):
    """Return the log that a run would learn from."""

    def stop(dataset, *_, **__):
        raise Read(dataset.log)

    def read(*arguments, **options):
        monkeypatch.setattr(training.pipeline, "train", stop)
        with pytest.raises(Read) as stopped:
            tigon.train(*arguments, quiet=True, **options)
        return stopped.value.args[0]

    return read


def test_a_store_of_recent_events_alone_is_refused(model, stories, run_tigon, trained_on):
    end, store = stories.events["timestamp"].max(), events_at(f"{model.path}.store.sqlite")
    recent = stories.events.head(300).iter_rows()
    store.append([Event(item, end + at % 9999 + 1, user) for user, item, at in recent])
    done = run_tigon("train", "--out", model.path, *tiny_options())
    assert (done.status, len(model.versions())) == (1, 1)
    assert "learned from 1,440 events, and this log has 0 of that time" in done.err
    assert len(trained_on(out=model.path, activate=False)) == 300
    store.append([Event(item, at, user) for user, item, at in stories.events.iter_rows()])
    assert len(trained_on(out=model.path)) == 1740


def test_a_full_run_on_the_same_log_is_compared_without_favour(model, stories):
    settings, before = recipe_settings("tigon") | FITTED, model.open()
    again = train_tiny(stories.events, stories.items, model.path, settings)
    compared = again.verdict.replaced
    assert (again.activated, compared.version) == (True, before.version)
    # As it was at its own gate, before it learned these visits.
    assert compared.ndcg == pytest.approx(before.manifest.metrics["validation"]["ndcg"]["model"])


def test_a_full_run_that_is_worse_stays_out(model, stories, tmp_path, run_tigon, monkeypatch):
    monkeypatch.setattr("tigon_offline.evaluation.gate.GateResult.lost_to", [])
    poor = tiny_options({"training.steps": 1, "ranking.mode": "dense"})
    current = model.current()
    done = run_tigon("train", *write_files(stories, tmp_path), "--out", model.path, *poor)
    assert (done.status, model.current()) == (3, current)
    assert f"it is worse than version {current}" in done.out


@pytest.mark.parametrize("named", [False, True])
def test_files_bring_no_erased_user_back(
    model, stories, tmp_path, trained_on, run_tigon, monkeypatch, named
):
    url = tmp_path / "elsewhere" if named else f"{model.path}.store.sqlite"
    if named:
        monkeypatch.setenv("TIGON_STORE", str(url))
    store = events_at(url)
    store.merge("user-0", "user-1")
    store.merge("user-4", "user-5")
    store.erase("user-0")
    store.erase("user-2")
    later = int(time.time()) + 3600
    monkeypatch.setattr(time, "time", lambda: later + 1.0)
    returned = pl.DataFrame([("user-2", "alder-ink", later)], stories.events.schema, orient="row")
    pl.concat([stories.events, returned]).write_csv(log := tmp_path / "log.csv")

    learned = trained_on(log, stories.items, out=model.path)
    lengths = dict(zip(learned.user_ids, learned.lengths.tolist(), strict=True))
    assert [lengths.get(f"user-{n}") for n in range(6)] == [None, None, 1, 3, 6, None]

    done = run_tigon("recommend", model.path, log, "--out", out := tmp_path / "lists.csv", "-k", 1)
    assert done.status == 0, done.err
    assert set(pl.read_csv(out)["user_id"]) == lengths.keys()


def test_a_store_that_is_down_stops_a_run_from_files(stories, tmp_path, monkeypatch):
    monkeypatch.setenv("TIGON_STORE", f"unix://{tmp_path}/no-redis.sock")
    with pytest.raises(tigon.TigonError, match="which of the log's users were erased"):
        tigon.train(stories.events, out=tmp_path / "model")


def test_training_reads_the_names_that_the_service_was_given(
    stories, tmp_path, trained_on, monkeypatch
):
    monkeypatch.setenv("TIGON_PURCHASE_TYPES", "kauf")
    events = stories.events.with_columns(event_type=pl.lit("Kauf"))
    assert (
        trained_on(events, out=tmp_path / "model").event_kinds.of_type("kauf").label == "purchase"
    )


def test_a_logs_users_are_known_and_a_later_run_knows_its_place_in_the_store(stories, tmp_path):
    out, quick = tmp_path / "model", {"training.steps": 2}
    fees = {"input.excluded_items": ["postage"]}
    train_tiny(stories.events, stories.items, out, quick | fees, store_users=True)
    start = stories.events["timestamp"].min()

    def record_an_old_event(user_id, item_id="alder-ink"):
        events_at(f"{out}.store.sqlite").append([Event(item_id, start, user_id)])

    record_an_old_event("before")
    record_an_old_event("before", "postage")
    version = train_tiny(None, None, out, quick, activate=False).version
    record_an_old_event("after")
    with tigon.Recommender.load(out, version=version, follow=False) as recommender:
        assert recommender.ranker.bundle.manifest.trained_on["events"] == len(stories.events) + 1
        assert not recommender.recommend(user_id="user-0").fallback
        assert recommender.feed.counted == 1
