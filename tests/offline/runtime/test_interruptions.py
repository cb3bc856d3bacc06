"""Runs that are killed, run out of disk or time, or are stopped by validation."""

import errno
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.support.planted import (
    FEW_STEPS,
    START,
    TINY,
    copy_model,
    event_frame,
    open_ranker,
    query_after,
    recipe_settings,
    tiny_options,
    train_tiny,
    write_files,
)
from tests.support.processes import wait_until
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.engines.onnx import OnnxEngine
from tigon_models.errors import BundleError, InputError
from tigon_offline import pipeline
from tigon_offline.config.recipes import build_config
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.runtime.progress import Reporter
from tigon_offline.training import early_stopping, schedule

SAVING_ALWAYS = {"training.checkpoint_seconds": 0}
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
ONLY_MAIN_EMBEDS = """
import os
from tigon.cli.main import main
from tigon_models.text.encoders import HashedEncoder

if os.environ["RANK"] != "0":
    del HashedEncoder.encode
main()
"""


@pytest.fixture
def directory(story_model, tmp_path):
    return copy_model(story_model(), tmp_path / "model")


def weights(out):
    """The network, and the items' vectors with what they learned of their own."""
    folder = ModelDirectory(out).open().path
    return [
        (folder / name).read_bytes() for name in ("network.safetensors", "arrays/directions.npy")
    ]


def record(out):
    return ModelDirectory(out).open().document("training")["training"]


def assert_whole(directory, version):
    assert directory.versions() == [directory.current()] == [version]
    assert len(open_ranker(directory.path).recommend(query_after("alder-printer")).items) == 10


class Interrupter(Reporter):
    """Presses Ctrl-C part of the way through training, and notes where training began."""

    def __init__(self, at=2.0):
        super().__init__(quiet=True)
        self._at, self.progress = at, []

    @contextmanager
    def stage(self, name):
        def advance(fraction, detail=""):
            if name == "Training":
                self.progress.append(fraction)
                if fraction >= self._at:
                    raise KeyboardInterrupt

        yield advance


@contextmanager
def running(command, log):
    with log.open("wb") as file:
        process = psutil.Popen(command, stdout=file, stderr=file)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [*process.children(recursive=True), process]:
                each.kill()
        process.wait()


def test_a_resumed_run_ends_with_the_weights_of_an_uninterrupted_one(shop, tmp_path):
    dataset = read_dataset(shop.events, shop.items)[0]
    settings = TINY | SAVING_ALWAYS | {"training.steps": 40, "network.dropout": 0.1}
    config = build_config(settings)
    pipeline.train(dataset, tmp_path / "straight", config)
    out = tmp_path / "resumed"
    for moment in (0.3, 0.8):  # before the calibration items join the training, and after
        with pytest.raises(KeyboardInterrupt):
            pipeline.train(dataset, out, config, resume=True, reporter=Interrupter(moment))
    with pytest.raises(InputError, match="other data or settings"):
        pipeline.train(dataset, out, build_config(settings | {"seed": 1}), resume=True)
    pipeline.train(dataset, out, config, resume=True, reporter=(watcher := Interrupter()))
    assert watcher.progress[0] == pytest.approx(0.8, abs=0.05)
    assert weights(out) == weights(tmp_path / "straight")
    scorers = [ModelDirectory(each).open().manifest.hybrid for each in (out, tmp_path / "straight")]
    assert scorers[0] == scorers[1]
    assert not (out / ".checkpoint").exists()


def test_a_damaged_checkpoint_is_named(stories, tmp_path):
    (tmp_path / ".checkpoint").mkdir()
    (tmp_path / ".checkpoint" / "tokenizer.safetensors").write_bytes(b"cut off")
    with pytest.raises(InputError, match="damaged; train without --resume"):
        train_tiny(stories.events, stories.items, tmp_path, resume=True)


def test_killing_a_run_during_export_leaves_the_current_version_whole(
    stories, directory, tmp_path, run_tigon
):
    version = directory.current()
    options = [*write_files(stories, tmp_path), *tiny_options(FEW_STEPS | SAVING_ALWAYS)]
    arguments = ["train", *options, "--out", str(directory.path), "--no-activate"]
    with running([sys.executable, "-m", "tigon", *arguments], tmp_path / "log") as process:
        wait_until((directory.path / ".staging" / "item_ids.json").exists, seconds=180)
        process.suspend()
        assert "another run is training" in run_tigon(*arguments).err
    assert_whole(directory, version)
    assert run_tigon(*arguments, "--resume").status == 0
    assert directory.open(directory.versions()[1]).document("training")["training"]["step"] == 4
    assert not (directory.path / ".staging").exists()


@contextmanager
def small_disk(directory):
    """Move a model directory to a file system with room for a tenth of another version."""
    size = sum(path.stat().st_size + 4096 for path in directory.path.rglob("*"))
    disk = directory.path.with_name("disk")
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={size + size // 10}", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root on Linux")
    try:
        yield copy_model(directory.path, disk / "model")
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@contextmanager
def small_files(directory):
    """Let no file grow as large as the network's weights."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    size = (directory.open().path / "network.safetensors").stat().st_size
    resource.setrlimit(resource.RLIMIT_FSIZE, (size // 2, limits[1]))
    try:
        yield directory
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("shortage", [small_disk, small_files])
def test_a_full_disk_during_export_leaves_the_current_version_whole(stories, directory, shortage):
    version = directory.current()
    with shortage(directory) as cramped:
        with pytest.raises(BundleError, match=r"can't write.*unchanged") as failure:
            train_tiny(stories.events, stories.items, cramped.path, FEW_STEPS)
        # NumPy reports a short write without its number.
        assert failure.value.__cause__.errno in (errno.ENOSPC, errno.EFBIG, None)
        assert (cramped.path / ".checkpoint" / "tokenizer.safetensors").exists()
        assert not (cramped.path / ".staging").exists()
        assert_whole(cramped, version)


def test_an_export_that_differs_from_pytorch_adds_no_version(stories, directory, monkeypatch):
    version, score = directory.current(), OnnxEngine.score
    with monkeypatch.context() as patch:
        patch.setattr(OnnxEngine, "score", lambda *arguments: score(*arguments) + 0.1)
        with pytest.raises(BundleError, match="differs from PyTorch"):
            train_tiny(stories.events, stories.items, directory.path, FEW_STEPS)
    assert_whole(directory, version)


def test_two_processes_train_together_and_resume(stories, tmp_path):
    settings = SAVING_ALWAYS | {"training.steps": 30, "training.batch_size": 32, "device": "cpu"}
    (script := tmp_path / "script.py").write_text(ONLY_MAIN_EMBEDS)
    arguments = [script, "train", *write_files(stories, tmp_path), *tiny_options(settings)]
    straight, resumed, log = tmp_path / "straight", tmp_path / "resumed", tmp_path / "log"
    command = [*TORCHRUN, "--local-addr=127.0.0.1", *arguments, "--out"]

    with running([*command, straight], log) as process:
        saved = straight / ".checkpoint" / "training.safetensors"
        wait_until(lambda: saved.exists() or process.poll() is not None, seconds=180)
        assert saved.exists(), log.read_text()
        # What a run that was killed at this moment would leave.
        half_written = shutil.ignore_patterns("*.new", ".tmp*")
        shutil.copytree(saved.parent, resumed / ".checkpoint", ignore=half_written)
        assert process.wait(180) == 0, log.read_text()
    assert log.read_text().count("Trained version") == log.read_text().count("Recipe") == 1
    with running([*command, resumed, "--resume"], log) as process:
        assert process.wait(180) == 0, log.read_text()

    assert "afresh" not in log.read_text()
    assert weights(resumed) == weights(straight)
    assert record(straight)["examples"] > 1.5 * 30 * 32
    first, *_, last = record(straight)["curves"]
    assert last["dense"] < first["dense"] / 2


def test_max_minutes_fits_schedules_that_would_take_days(stories, tmp_path):
    huge = {"training.steps": 10**8, "tokenizer.rqvae_steps": 10**8}
    settings = recipe_settings("tiger") | huge
    result = train_tiny(stories.events, stories.items, tmp_path, settings, max_minutes=0.02)
    assert 0 < record(tmp_path)["step"] < 10**4
    assert result.stopped_early or record(tmp_path)["checks"] == schedule.CHECKS


def test_training_stops_when_validation_worsens_and_keeps_its_best_weights(tmp_path):
    # Training teaches that `a` leads to `b`; in every validation event it leads to `c`.
    rows = [
        (f"user-{user}", f"{letter}{user % 4}", START + place)
        for user in range(60)
        for place, letter in enumerate("cababaca")
    ]
    settings = {"network.dense_head": False, "training.steps": 100, "training.learning_rate": 0.003}
    settings["training.catch_up"] = 0
    result = train_tiny(event_frame(rows), None, tmp_path, settings, split="leave-one-out")
    curve = [point["validation"] for point in record(tmp_path)["curves"]]
    assert result.stopped_early
    assert record(tmp_path)["step"] < 100
    assert curve[-1] < max(curve) - 0.2

    ranker, scores = open_ranker(tmp_path), []
    for group in range(4):
        history = [f"{letter}{group}" for letter in "cababa"]
        answer = ranker.recommend(query_after(*history, gap=1, candidates=[f"c{group}"]))
        scores.append(answer.items[0].score)
    assert sum(scores) / 4 == pytest.approx(max(curve), abs=0.01)


def test_a_run_that_stops_early_still_learns_the_calibration_items(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(early_stopping, "clearly_worse", lambda scores, best: True)
    settings = {"training.steps": 40, "training.calibration_share": 0.05, "training.patience": 1}
    assert train_tiny(shop.events, shop.items, tmp_path, settings).stopped_early
    assert record(tmp_path)["step"] < 30
    assert not record(tmp_path)["hiding"]
