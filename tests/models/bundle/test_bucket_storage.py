"""A model directory in a bucket: what a failure or a rival can't do to it."""

import tempfile
from contextvars import Context

import pytest

from tigon_models.buckets import lease
from tigon_models.buckets.client import Bucket
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.experiment import last_experiment, start_experiment, stop_experiment
from tigon_models.bundle.pruning import prune_versions
from tigon_models.errors import BucketError, BundleError


@pytest.fixture
def directory(s3_url, add_small_version, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    models = ModelDirectory(s3_url)
    models.activate(add_small_version())
    return models


def fail_at(monkeypatch, method, part):
    real = getattr(Bucket, method)

    def failing(bucket, name, *rest, **options):
        if part in str(name):
            raise BucketError("it is down")
        return real(bucket, name, *rest, **options)

    monkeypatch.setattr(Bucket, method, failing)


def test_half_an_upload_is_no_version_and_goes_with_the_next(
    directory, add_small_version, monkeypatch
):
    first, bucket = directory.current(), Bucket(directory.path)
    with monkeypatch.context() as patch, pytest.raises(BucketError):
        fail_at(patch, "upload", "pairs.npy")
        add_small_version()
    assert (len(bucket.folders("versions")), directory.versions()) == (2, [first])
    second = add_small_version()
    assert bucket.folders("versions") == directory.versions() == [first, second]
    assert bucket.files(".unfinished") == []
    assert directory.open(second).array("counts/pairs").tolist() == [0, 1, 2]


def test_half_a_removal_is_no_version(directory, add_small_version, monkeypatch):
    first, second = directory.current(), add_small_version()
    with monkeypatch.context() as patch, pytest.raises(BucketError):
        fail_at(patch, "delete", "manifest.json")
        directory.remove([second])
    assert directory.versions() == [first]
    third = add_small_version()
    assert Bucket(directory.path).folders("versions") == [first, third]


def test_pruning_leaves_what_is_no_version(directory, add_small_version):
    first, second, bucket = directory.current(), add_small_version(), Bucket(directory.path)
    others = ["versions/1.0/app", "versions/v2/app", "site/versions/1/app", "site/versions/2/app"]
    for name in (*others, f"versions/{first}-notes/a"):
        bucket.write(name, b"theirs")
    directory.activate(second)
    assert prune_versions(directory.path, 1) == [first]
    with pytest.raises(BundleError, match="no current model"):
        prune_versions(f"{directory.path}/site", 1)
    assert all(map(bucket.read, (*others, f"versions/{first}-notes/a")))


@pytest.mark.parametrize("name", ["SHA256SUMS", "manifest.json", "arrays/counts/pairs.npy"])
def test_a_download_is_verified(directory, add_small_version, tmp_path, name):
    bucket, version = Bucket(directory.path), add_small_version()
    key = f"versions/{version}/{name}"
    cut_off = bucket.read(key).data[:-2]
    for damage in (lambda: bucket.write(key, cut_off), lambda: bucket.delete([key])):
        damage()
        for attempt in (directory.load, directory.activate):
            with pytest.raises(BundleError, match=f"{directory.path}/versions/.*damaged: {name}"):
                attempt(version)
    assert directory.current() != version
    assert not list(tmp_path.glob("tigon-models-*/*/*"))


def test_a_download_is_shared_and_goes_with_its_last_user(directory, tmp_path, monkeypatch):
    first = directory.load()
    fail_at(monkeypatch, "download", "")
    second = directory.load()
    assert first.path == second.path
    del first
    assert second.document("item_ids") == ["a"]
    del second
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_download_needs_room(directory, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    for attempt in (directory.load, directory.open_if_whole, lambda: directory.event_kinds({})):
        with pytest.raises(BucketError, match="point TMPDIR"):
            attempt()


def test_a_second_trainer_is_refused(directory, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.02)
    monkeypatch.setattr(lease, "POLL_SECONDS", 0.01)
    refusal = pytest.raises(BundleError, match="another run is training")
    with directory.training_lock(), refusal, ModelDirectory(directory.path).training_lock():
        pass


def test_a_trainer_that_lost_its_lock_changes_nothing(directory, add_small_version, monkeypatch):
    def take_over():
        with directory.training_lock():
            directory.activate(add_small_version())

    for name, seconds in {"RENEWAL": 3600, "EXPIRY": 0.02, "POLL": 0.01}.items():
        monkeypatch.setattr(lease, f"{name}_SECONDS", seconds)
    with directory.training_lock():
        Context().run(take_over)  # as another process, which holds no lock of this one
        first, second = directory.versions()
        for attempt in (add_small_version, lambda: directory.activate(first)):
            with pytest.raises(BundleError, match="took over"):
                attempt()
    assert (directory.versions(), directory.current()) == ([first, second], second)


def test_an_upload_that_outlasts_its_lock_is_no_version(directory, add_small_version, monkeypatch):
    first, upload, published = directory.current(), Bucket.upload, []

    def take_over():
        with directory.training_lock():
            published.append(add_small_version())

    def stalling(bucket, name, source):
        if name.endswith("pairs.npy"):
            monkeypatch.setattr(Bucket, "upload", upload)
            Context().run(take_over)
        upload(bucket, name, source)

    for name, seconds in {"RENEWAL": 3600, "EXPIRY": 0.02, "POLL": 0.01}.items():
        monkeypatch.setattr(lease, f"{name}_SECONDS", seconds)
    monkeypatch.setattr(Bucket, "upload", stalling)
    with directory.training_lock(), pytest.raises(BundleError, match="took over"):
        add_small_version()
    assert directory.versions() == [first, *published]


def test_an_outage_passes_for_neither_damage_nor_emptiness(directory, s3_outage):
    with s3_outage():
        for attempt in (directory.open_if_whole, directory.has_current, directory.versions):
            with pytest.raises(BucketError, match="can't be reached"):
                attempt()


def test_a_poll_lists_the_bucket_only_after_a_change(directory, add_small_version, monkeypatch):
    storage, second = directory.storage, add_small_version()
    started = start_experiment(storage, second)
    assert last_experiment(storage.look()) == started
    stopped = stop_experiment(storage, promote=True)
    storage.look()
    monkeypatch.setattr("tigon_models.bundle.storage.bucket._RELISTING_SECONDS", 3600)
    fail_at(monkeypatch, "files", "")
    fail_at(monkeypatch, "read", f"{stopped.id}.json")
    seen = storage.look()
    assert (last_experiment(seen), ModelDirectory(seen).current()) == (stopped, second)
