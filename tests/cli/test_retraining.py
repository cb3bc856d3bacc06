"""Pruning, and retraining on a schedule."""

import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.support.planted import copy_model, tiny_options, write_files
from tigon.cli.schedule import NICENESS, parse_interval, run_if_due
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.experiment import start_experiment, stop_experiment
from tigon_models.timestamps import DAY, HOUR


def test_pruning_spares_the_newest_the_current_and_the_tested(story_model, tmp_path, run_tigon):
    directory = copy_model(story_model(), tmp_path / "model")
    first = directory.open()
    for name in "abcd":
        copy_model(first.path, first.path.with_name(name))
    directory.activate("a")
    start_experiment(directory.path, "b", 0.1)
    assert run_tigon("models", "prune", directory.path, "--keep=0").status == 1
    done = run_tigon("models", "prune", directory.path, "--keep=1")
    assert done.out == f"Removed {first.version}, c.\n"
    stop_experiment(directory.path)
    run_tigon("models", "prune", directory.path, "--keep=1")
    assert (directory.versions(), directory.open().version) == (["a", "d"], "a")
    assert "no earlier" in run_tigon("models", "rollback", directory.path).err
    assert "holds no" in run_tigon("models", "prune", tmp_path / "none", "--keep=1").err


def test_refused_versions_dont_push_out_the_way_back(story_model, tmp_path, run_tigon):
    directory = copy_model(story_model(), tmp_path / "model")
    first = directory.open()
    for name in "abc":
        copy_model(first.path, first.path.with_name(name))
    directory.activate("c")
    assert run_tigon("models", "prune", directory.path, "--keep=2").out == "Removed a.\n"
    assert directory.rollback() == first.version


def test_intervals(run_tigon, tmp_path):
    assert [parse_interval(text) for text in ("90s", "1.5h", "7 D")] == [90, 1.5 * HOUR, 7 * DAY]
    for flags in (["--every=60"], ["--every=0h"], ["--every=1h", "--set=nope=1"]):
        assert run_tigon("train", "--out", tmp_path, *flags).status == 1


def test_replicas_share_one_run_in_its_own_process_at_low_priority(tmp_path):
    run = partial(subprocess.call, ["sh", "-c", 'echo $PPID $(nice) >> "$0"', tmp_path / "runs"])
    with ThreadPoolExecutor() as pool:
        waits = list(pool.map(lambda _: run_if_due(run, tmp_path, HOUR), range(2)))
    process, niceness = map(int, (tmp_path / "runs").read_text().split())
    assert (process != os.getpid(), niceness) == (True, min(os.nice(0) + NICENESS, 19))
    assert all(0.9 * HOUR < wait < HOUR for wait in waits)
    run_if_due(run, tmp_path, 1e-3)
    assert len((tmp_path / "runs").read_text().splitlines()) == 2


def test_the_empty_file_of_an_earlier_release_dates_the_last_run(tmp_path):
    (last_run := tmp_path / ".last-scheduled-run").touch()
    os.utime(last_run, (started := last_run.stat().st_mtime - HOUR, started))
    assert 22 * HOUR < run_if_due((tmp_path / "ran").touch, tmp_path, DAY) <= 23 * HOUR
    assert not (tmp_path / "ran").exists()


def test_a_killed_run_ends_no_schedule(tmp_path, capsys):
    assert run_if_due(partial(signal.raise_signal, signal.SIGKILL), tmp_path, HOUR) > 0
    assert "ended on signal 9" in capsys.readouterr().err


def test_a_stopped_schedule_ends_its_run_and_leaves_it_due(tmp_path):
    run = "partial(os.execvp, 'sh', ['sh', '-c', 'echo $$; exec sleep 60'])"
    program = (
        "import os, sys; from functools import partial; from pathlib import Path;"
        "from tigon.cli.schedule import run_on_schedule;"
        f"run_on_schedule({run}, Path(sys.argv[1]), 3600)"
    )
    with subprocess.Popen([sys.executable, "-c", program, tmp_path], stdout=subprocess.PIPE) as own:
        running = int(own.stdout.readline())
        own.terminate()
    assert own.returncode == 0
    with pytest.raises(ProcessLookupError):
        os.kill(running, 0)
    run_if_due((tmp_path / "taken-over").touch, tmp_path, HOUR)
    assert (tmp_path / "taken-over").exists()


def test_a_schedule_trains_in_full_where_there_is_no_model(
    stories, tmp_path, run_tigon, monkeypatch
):
    def twice(run, *_):
        sys.exit(max(pickle.loads(pickle.dumps(run))() for _ in range(2)))

    monkeypatch.setattr("tigon.cli.schedule.run_on_schedule", twice)
    out, options = tmp_path / "model", tiny_options({"training.steps": 2})
    files = write_files(stories, tmp_path)
    done = run_tigon("train", *files, "--out", out, *options, "--update", "--every=1h")
    assert (done.status, len(ModelDirectory(out).versions())) == (0, 1)
    assert "This is a full run" in done.err
    assert "Nothing to update" in done.out
