"""A loaded version is independent of its directory, and shared between processes."""

import gc
import subprocess
import sys
import tempfile

import numpy as np
import pytest

import tigon
from tests.support.shop import BOUGHT_AT, PRINTER, writable_copy
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.private_copy import private_copy
from tigon_models.errors import BundleError


@pytest.fixture
def directory(shop_model, tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return ModelDirectory(writable_copy(shop_model, tmp_path / "model"))


def copies(tmp_path):
    return list(tmp_path.glob("tmp/*/*/*/manifest.json"))


def scramble(folder):
    for path in folder.rglob("*.*"):
        with path.open("r+b") as file:
            file.write(b"\xff" * path.stat().st_size)


def test_a_recommender_outlives_its_files(directory):
    recommender = tigon.Recommender.load(directory.path)
    before = recommender.recommend([(PRINTER, BOUGHT_AT)], now=BOUGHT_AT).items
    scramble(directory.path)
    assert recommender.recommend([(PRINTER, BOUGHT_AT)], now=BOUGHT_AT).items == before


def test_one_copy_is_shared_mended_and_removed_by_its_last_user(directory, tmp_path):
    first = directory.load()
    (first.path / "item_ids.json").unlink()  # as a cleaner of old temporary files would
    second = directory.load()
    assert (second.path, second.version) == (first.path, directory.current())
    del first
    gc.collect()
    assert second.document("item_ids")
    del second
    gc.collect()
    assert not copies(tmp_path)


def test_the_copy_of_a_killed_process_is_removed_by_the_next(directory, tmp_path):
    script = f"""
import os
from tigon_models.bundle.directory import ModelDirectory
held = ModelDirectory({str(directory.path)!r}).load()
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(copies(tmp_path)) == 1
    directory.open().path.rename(directory.path / "versions" / "other")
    other = directory.load("other")
    assert copies(tmp_path) == [other.path / "manifest.json"]


def test_a_file_that_changes_after_it_was_verified_is_refused(directory, tmp_path):
    bundle = directory.open()
    (bundle.path / "item_ids.json").write_text("[]")
    with pytest.raises(BundleError, match="changed while it was being loaded"):
        private_copy(bundle)
    assert not list(tmp_path.glob("tmp/*/*/*"))


def test_without_a_temporary_folder_arrays_are_read_whole(directory, monkeypatch, caplog):
    monkeypatch.setattr(tempfile, "tempdir", str(directory.path / "missing"))
    codes = directory.load().array("codes")
    expected = codes.copy()
    scramble(directory.path)
    assert np.array_equal(codes, expected)
    assert "TMPDIR" in caplog.text
