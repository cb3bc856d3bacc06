"""`tigon train`, `models`, `recommend` and `demo`."""

import shlex
import subprocess
import sys
from functools import partial

import onnxruntime
import polars as pl
import pytest
import torch

from tests.support.planted import (
    FEW_STEPS,
    START,
    copy_model,
    event_frame,
    listed,
    open_ranker,
    query_after,
    tiny_options,
    write_files,
)
from tigon import training
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.errors import DeviceError
from tigon_offline.data import simulation

UNTRAINED = {"training.steps": 1, "training.learning_rate": 1e-9, "ranking.mode": "dense"}


@pytest.fixture
def train(run_tigon, stories, tmp_path):
    def run(out, settings, *options):
        files = write_files(stories, tmp_path)
        return run_tigon("train", *files, "--out", out, *tiny_options(settings), *options)

    return run


def error_line(result):
    assert result.status == 1
    assert "Traceback" not in result.err
    line = result.err.splitlines()[-1]
    assert line.startswith("error: ")
    return line


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "tigon", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "torch", "polars", "fastapi", "onnxruntime"}
    for name in ("demo", "train", "inspect", "serve", "recommend", "models", "items", "data"):
        assert name in done.stdout


def test_version(run_tigon):
    assert run_tigon("--version").out.startswith("tigon 0.")


def test_train_ends_with_its_figures_and_the_command_to_serve(run_tigon, stories, tmp_path):
    out, log, file = tmp_path / "my model", tmp_path / "log.csv", tmp_path / "settings.toml"
    stories.events.rename({"user_id": "p", "item_id": "q"}).write_csv(log)
    file.write_text("seed = 5\n[ranking]\nbeam = 7\n")
    columns = ["--user-column", "p", "--item-column", "q"]
    options = ["--config", file, "--seed", 9, "--split", "time", *tiny_options(FEW_STEPS)]
    result = run_tigon("train", log, "--out", out, *columns, *options)
    assert result.status == 0
    bundle = ModelDirectory(out).open()
    for name, recall in bundle.manifest.metrics["validation"]["recall"].items():
        assert any(name in line and f"{recall:.4f}" in line for line in result.out.splitlines())
    assert "most popular" in result.out
    assert f"tigon serve {shlex.quote(str(out))}" in result.out
    config = bundle.document("training")["config"]
    assert (config["seed"], config["ranking"]["beam"], config["split"]["kind"]) == (9, 7, "time")


def test_a_model_that_loses_to_the_baselines_is_kept_aside_until_it_is_activated(
    train, run_tigon, story_model, tmp_path
):
    directory = copy_model(story_model(), tmp_path / "model")
    good = directory.current()
    result = train(directory.path, UNTRAINED)
    assert result.status == 3
    assert "does not beat" in result.out
    assert directory.current() == good
    poor = directory.versions()[-1]
    assert f"tigon models activate {directory.path} {poor}" in result.out

    def starred():
        lines = run_tigon("models", "list", directory.path).out.splitlines()[1:]
        assert [line[2:].split()[0] for line in lines] == [good, poor]
        return [line.split()[1] for line in lines if line.startswith("*")]

    assert starred() == [good]
    assert poor in run_tigon("models", "activate", directory.path).out
    assert starred() == [poor]
    assert good in run_tigon("models", "rollback", directory.path).out
    assert "no earlier" in error_line(run_tigon("models", "rollback", directory.path))
    (directory.peek(poor).path / "manifest.json").unlink()
    assert starred() == [good]


def test_a_first_model_becomes_current_even_if_it_loses_and_says_so(train, tmp_path):
    result = train(tmp_path / "model", UNTRAINED)
    assert (result.status, "does not beat" in result.out) == (0, True)
    assert ModelDirectory(tmp_path / "model").has_current()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--set", "epochs"], "KEY=VALUE"),
        (["--set", "training.epoks=3"], "training.epoks"),
        (["--recipe", "lion"], "liger-chrono"),
        (["--max-minutes", "0"], "max_minutes"),
        (["--config", "absent.toml"], "absent.toml"),
        (["--items", "absent.csv"], "absent.csv"),
    ],
)
def test_a_bad_option_is_one_line_and_makes_no_directory(train, tmp_path, options, cause):
    assert cause in error_line(train(tmp_path / "model", {}, *options))
    assert not (tmp_path / "model").exists()


def test_an_out_that_is_a_file_is_one_line(train, tmp_path):
    assert "can't write" in error_line(train(tmp_path / "events.csv", {}))


@pytest.mark.parametrize("command", ["list", "activate", "rollback"])
def test_models_of_an_empty_folder_says_to_train(run_tigon, tmp_path, command):
    assert "tigon train" in error_line(run_tigon("models", command, tmp_path))
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_device_cuda_fails_with_the_reason(train, run_tigon, story_model, tmp_path):
    assert "device cuda: PyTorch" in error_line(train(tmp_path / "model", {}, "--device", "cuda"))
    has_build = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    for engine, reason in (("torch", "PyTorch"), ("onnx", "" if has_build else "`gpu` extra")):
        with pytest.raises(DeviceError, match=f"^device cuda: .*{reason}"):
            open_ranker(story_model(), engine=engine, device="cuda")


@pytest.mark.parametrize(
    ("package", "command", "extra"),
    [("torch", "train", "`train`"), ("onnxruntime", "recommend", "`cpu`")],
)
def test_a_missing_extra_is_named_in_one_line(story_model, tmp_path, package, command, extra):
    code = f"import sys; sys.modules['{package}'] = None; import tigon.cli.main as m; m.main()"
    arguments = [story_model()] * (command == "recommend") + ["log.csv", "--out", "lists.csv"]
    if package == "onnxruntime":
        code = f"import sys; sys.modules['torch'] = None; {code}"
    command = [sys.executable, "-c", code, command, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert package in line
    assert extra in line


@pytest.fixture
def recommend(run_tigon, story_model, tmp_path):
    rows = [("007", "alder-printer", START), ("7", "birch-camera", START), ("x", "?", START)]
    event_frame(rows).write_csv(tmp_path / "log.csv")
    return partial(run_tigon, "recommend", story_model(), tmp_path / "log.csv", "--out")


@pytest.mark.parametrize("name", ["lists.csv", "lists.parquet"])
def test_recommend_writes_the_rankers_list_for_every_user(recommend, story_model, tmp_path, name):
    out, conditions = tmp_path / name, {"brand": {"not": "cedar"}}
    result = recommend(out, "-k", 3, "--now", "unknown", "--filter", '{"brand": {"not": "cedar"}}')
    assert "9 rows for 3 users" in result.out
    assert "1 had no known item" in result.out
    lists = pl.read_csv(out, infer_schema=False) if out.suffix == ".csv" else pl.read_parquet(out)
    ranker = open_ranker(story_model())
    for user, item_id in (("007", "alder-printer"), ("7", "birch-camera"), ("x", "?")):
        rows = lists.filter(user_id=user)
        expected = ranker.recommend(query_after(item_id, k=3, filter=conditions))
        assert rows["item_id"].to_list() == listed(expected)
        assert rows["rank"].cast(int).to_list() == [1, 2, 3]


def test_recommend_excludes_what_was_seen_however_long_ago(recommend, tmp_path):
    history = ["alder-ink", *["alder-printer"] * 10_000]
    rows = [("busy", item_id, START + place) for place, item_id in enumerate(history)]
    event_frame(rows).write_csv(tmp_path / "log.csv")
    assert recommend(tmp_path / "lists.csv", "-k", 100).status == 0
    item_ids = set(pl.read_csv(tmp_path / "lists.csv")["item_id"])
    assert "alder-cable" in item_ids
    assert item_ids.isdisjoint(history)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["lists.txt"], "--out"),
        (["absent/lists.csv"], "--out"),
        (["lists.csv", "--filter", "{"], "--filter"),
        (["lists.csv", "--filter", '{"price": {"near": 1}}'], "filter.price"),
        (["lists.csv", "--mode", "psychic"], "mode"),
        (["lists.csv", "-k", "0"], "k"),
        (["lists.csv", "--now", "2001-01-01"], "user 007: now"),
    ],
)
def test_recommend_refuses_in_one_line_and_writes_nothing(recommend, tmp_path, arguments, cause):
    out = tmp_path / arguments[0]
    assert cause in error_line(recommend(out, *arguments[1:]))
    assert not out.exists()


def test_demo_trains_once_and_then_reuses_its_model(run_tigon, tmp_path, monkeypatch):
    def briefly(*files, settings, train=training.train, **options):
        return train(*files, settings=settings | FEW_STEPS, **options)

    monkeypatch.setattr(simulation, "simulate_shop", partial(simulation.simulate_shop, users=100))
    monkeypatch.setattr(training, "train", briefly)
    arguments = ["demo", "--out", tmp_path, "--encoder", "hashed", "--no-serve"]
    assert "Trained version" in run_tigon(*arguments).out
    assert "Using the model" in run_tigon(*arguments).out
    assert len(ModelDirectory(tmp_path / "model").versions()) == 1
    assert open_ranker(tmp_path / "model").catalogue.get("alder-pro-printer")
