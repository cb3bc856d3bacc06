"""Damaged bundles, and a model directory's versions."""

import json
import shutil

import numpy as np
import pytest

from tests.support.planted import copy_model
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.errors import BundleError

DAMAGE = {
    "missing": lambda path, data: path.unlink(),
    "empty": lambda path, data: path.write_bytes(b""),
    "cut off": lambda path, data: path.write_bytes(data[: len(data) // 2]),
    "last line lost": lambda path, data: path.write_bytes(data[: data.rfind(b"\n", 0, -1) + 1]),
    "one bit": lambda path, data: path.write_bytes(data[:-2] + bytes([data[-2] ^ 1]) + data[-1:]),
    "not text": lambda path, data: path.write_bytes(b"\xff\xfe\x00" + data),
}


@pytest.fixture
def directory(story_model, tmp_path):
    return copy_model(story_model(), tmp_path / "model")


def add_copy(directory):
    with directory.training_lock(), directory.staging() as writer:
        shutil.copytree(directory.open().path, writer.path, dirs_exist_ok=True)
        return directory.publish(writer)


def raise_format(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_any_file_is_named_in_one_line(directory, damage):
    files = [path for path in directory.open().path.rglob("*") if path.is_file()]
    assert len(files) > 20
    for path in [*files, directory.path / "current.json"]:
        data = path.read_bytes()
        DAMAGE[damage](path, data)
        with pytest.raises(BundleError) as refusal:
            directory.open()
        (line,) = str(refusal.value).splitlines()
        assert path.name in line or "tigon models activate" in line
        path.write_bytes(data)
    directory.open()


def test_a_bundle_holds_no_pickle(directory):
    files = [path for path in directory.open().path.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {"", ".json", ".npy", ".onnx", ".safetensors"}
    for path in files:
        if path.suffix == ".npy":
            np.load(path, allow_pickle=False)


def test_a_newer_format_asks_for_an_upgrade(directory):
    for path in (directory.open().path / "manifest.json", directory.path / "current.json"):
        raise_format(path)
        with pytest.raises(BundleError, match=r"format 99.*upgrade Tigon"):
            directory.open()


@pytest.mark.parametrize("name", ["", "absent", "file"])
def test_a_place_without_a_model_says_how_to_make_one(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(BundleError, match="tigon train"):
        ModelDirectory(tmp_path / name).open()


def test_rollback_retraces_the_activations(directory):
    first = directory.current()
    second, third = add_copy(directory), add_copy(directory)
    assert directory.versions() == [first, second, third]
    assert directory.current() == first
    directory.activate(third)
    directory.activate(second)
    assert [directory.rollback(), directory.rollback()] == [third, first]
    with pytest.raises(BundleError, match="no earlier"):
        directory.rollback()
    assert directory.open().version == first


def test_versions_sort_by_age_even_if_the_clock_went_back(directory):
    future = "21000101-000000"
    shutil.copytree(directory.open().path, directory.path / "versions" / future)
    assert add_copy(directory) == directory.versions()[-1] != future


def test_a_damaged_or_unknown_version_never_becomes_current(directory):
    first, second = directory.current(), add_copy(directory)
    directory.activate(second)
    (directory.peek(first).path / "item_ids.json").unlink()
    for attempt in (directory.rollback, lambda: directory.activate(first)):
        with pytest.raises(BundleError, match="damaged"):
            attempt()
    with pytest.raises(BundleError, match=f"no version typo.*{second}"):
        directory.activate("typo")
    assert directory.current() == second


def test_activating_repairs_a_damaged_pointer(directory):
    version = directory.current()
    (directory.path / "current.json").write_text("[")
    directory.activate(version)
    assert directory.open().version == version
