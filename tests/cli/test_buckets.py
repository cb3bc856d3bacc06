"""The commands and the Python API, with nothing but URLs."""

import json
import os
import sys
from functools import partial
from unittest import mock

import pytest

import tigon
from tests.support.planted import FEW_STEPS, START, train_tiny
from tigon.cli import schedule
from tigon_models.buckets.client import Bucket
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.errors import BucketError, InputError
from tigon_models.timestamps import HOUR
from tigon_service.items.stores.urls import open_store
from tigon_service.settings import read_settings


@pytest.fixture(autouse=True)
def nothing_is_written_here(tmp_path_factory, monkeypatch):
    """A URL that was taken for a path would make a folder called `s3:`."""
    monkeypatch.chdir(here := tmp_path_factory.mktemp("here"))
    yield
    assert not list(here.iterdir())


@pytest.fixture(scope="module")
def copied(shared_s3, story_model):
    """A directory that was copied from a disk, file by file."""
    with mock.patch.dict(os.environ):
        shared_s3.point_at(os.environ)
        bucket = Bucket(shared_s3.new_url())
        for path in filter(lambda path: path.is_file(), story_model().rglob("*")):
            bucket.upload(str(path.relative_to(story_model())), path)
    return bucket.url


@pytest.fixture
def model_url(s3_url, copied):
    return copied


def test_a_run_that_an_outage_stopped_is_resumed_from_the_bucket(
    s3_url, stories, monkeypatch, caplog
):
    bucket, out = Bucket(s3_url), f"{s3_url}/model"
    bucket.write("log/part-1.csv", stories.events.write_csv().encode())
    bucket.write("items.csv", stories.items.write_csv().encode())
    settings = FEW_STEPS | {"training.checkpoint_seconds": 0}
    train = partial(train_tiny, f"{s3_url}/log", f"{s3_url}/items.csv", out, settings)
    upload = Bucket.upload

    def down(*_):
        raise BucketError("it is down")

    with monkeypatch.context() as patch, pytest.raises(BucketError):
        patch.setattr(
            Bucket, "upload", lambda *given: (upload if "tokenizer" in given[1] else down)(*given)
        )
        patch.setattr(ModelDirectory, "staging", down)
        train()
    assert "goes on without this checkpoint" in caplog.text
    monkeypatch.delattr("tigon_offline.training.preparation.fit_tokenizer")
    result = train(resume=True, keep=1, store_users=True)
    assert (result.directory, ModelDirectory(out).open().version) == (out, result.version)
    assert bucket.files("model/.checkpoint") == []


def test_versions_and_experiments(s3_url, add_small_version, tmp_path, run_tigon, monkeypatch):
    def run(*arguments):
        done = run_tigon(*arguments)
        assert done.status == 0, done.err
        return done.out

    monkeypatch.setenv("TIGON_STORE", str(tmp_path / "store.sqlite"))
    open_store(read_settings(model_dir=s3_url)).close()
    first, second = add_small_version(), add_small_version()
    run("models", "activate", s3_url, first)
    run("experiment", "start", s3_url, second)
    assert run("models", "prune", s3_url, "--keep=1") == "There is nothing to remove.\n"
    run("experiment", "stop", s3_url, "--promote")
    assert f"* {second}" in run("models", "list", s3_url)
    assert json.loads(run("experiment", "report", s3_url, "--json"))["experiment"]["promoted"]
    assert first in run("models", "rollback", s3_url)
    assert second in run("models", "activate", s3_url)
    assert run("models", "prune", s3_url, "--keep=1") == f"Removed {first}.\n"
    assert Bucket(s3_url).folders("versions") == [second]


def test_lists_scores_and_items(model_url, story_model, stories, tmp_path, run_tigon):
    bucket, store = Bucket(model_url), f"--store={tmp_path}/store.sqlite"
    later = stories.events.tail(60).with_columns(
        timestamp=stories.events["timestamp"].tail(60) + 10**7
    )
    bucket.write("later.csv", later.write_csv().encode())
    bucket.write("new.csv", b"item_id,title\nnew-lamp,Lamp\n")
    log = f"{model_url}/later.csv"
    for name, directory in (("a.csv", model_url), ("b.csv", story_model())):
        flags = "--now=unknown", "--out", tmp_path / name
        assert run_tigon("recommend", directory, log, *flags).status == 0
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()
    scored = tigon.evaluate(model_url, log, baselines=False, quiet=True)
    assert scored.model.directory == model_url.rpartition("/")[2]
    assert "60 events" in run_tigon("events", "import", model_url, log, store).out
    assert "1 items" in run_tigon("items", "import", model_url, f"{model_url}/new.csv", store).out


def test_no_command_makes_a_store_of_its_own(model_url, run_tigon, tmp_path):
    out = f"--out={tmp_path}/backup.jsonl"
    for command in (["results"], ["items", "export", out], ["events", "import"]):
        done = run_tigon(*command, model_url, *["log.csv"] * ("import" in command))
        assert (done.status, "--store or TIGON_STORE" in done.err) == (1, True), done.err
    with tigon.Recommender.load(model_url) as recommender:
        assert recommender.recommend([("alder-printer", START)]).items
        with pytest.raises(InputError, match="TIGON_STORE"):
            recommender.record([{"user_id": "ann", "item_id": "alder-ink", "timestamp": START}])


@pytest.mark.parametrize("command", [["demo"], ["data", "fetch", "beauty"]])
def test_a_command_that_writes_to_a_disk_refuses_a_url(s3_url, run_tigon, monkeypatch, command):
    monkeypatch.setattr("tigon_offline.data.public.fetch.fetch", None)
    assert "local folder" in run_tigon(*command, "--out", s3_url).err


def test_a_recommender_keeps_its_experiment_through_an_outage(
    model_url, s3_outage, tmp_path, monkeypatch
):
    monkeypatch.setenv("TIGON_MODEL_POLL_SECONDS", "1e-9")
    with tigon.Recommender.load(model_url, store=f"{tmp_path}/store.sqlite", follow=False) as site:
        site.start_experiment(holdout=True, share=0.999999)
        with s3_outage():
            assert all(site.recommend(user_id="ann").holdout for _ in range(2))
        site.stop_experiment()


def test_a_schedule_outlasts_an_outage_and_knows_its_last_run(s3_url, s3_outage, monkeypatch):
    runs, waits, outage = [], [], s3_outage()
    run_if_due = schedule.run_if_due

    def first_in_an_outage(*given):
        if waits:
            return run_if_due(*given)
        with outage:
            return run_if_due(*given)

    def sleep(seconds):
        waits.append(seconds)
        if len(waits) == 3:
            sys.exit()

    monkeypatch.setattr(schedule, "signal", mock.Mock())
    monkeypatch.setattr(schedule, "time", mock.Mock(time=lambda: 1e9, sleep=sleep))
    monkeypatch.setattr(schedule, "run_if_due", first_in_an_outage)
    monkeypatch.setattr(schedule, "_in_own_process", lambda run: runs.append(run) or 0)
    with pytest.raises(SystemExit):
        schedule.run_on_schedule(print, s3_url, HOUR)
    assert (len(runs), waits) == (1, [30, HOUR, HOUR])
