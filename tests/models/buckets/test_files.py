"""What an s3:// URL names, and what is said when it can't be read."""

import os
import traceback
from pathlib import Path

import pytest

from tests.support.processes import free_port
from tests.support.s3_server import ACCESS_KEY, SECRET_KEY
from tigon_models.buckets import client
from tigon_models.buckets.client import Bucket
from tigon_models.buckets.errors import check_variables
from tigon_models.buckets.files import RemoteFile, remote_files
from tigon_models.buckets.urls import locate
from tigon_models.errors import BucketError, InputError

ODD = "a [1] é%20+.csv"
FILES = ("log/day=1/a.csv", "log/day=2/b.csv", "log/_tmp/c.csv", "log/d.csv", "log2/e.csv", ODD)
NAMED = {
    "log/d.csv": {"log/d.csv": ""},
    ODD: {ODD: ""},
    "log/day=1/": {"log/day=1/a.csv": "a.csv"},
    "log/*.csv": {"log/d.csv": ""},
    "log/day=*": {"log/day=1/a.csv": "a.csv", "log/day=2/b.csv": "b.csv"},
    "log/**/*.csv": {"log/day=1/a.csv": "", "log/day=2/b.csv": "", "log/d.csv": ""},
    "lo?2": {"log2/e.csv": "e.csv"},
}


def test_a_url_names_a_file_a_folder_or_a_glob(s3_url, tmp_path):
    bucket = Bucket(s3_url)
    for name in FILES:
        bucket.write(name, name.encode())
    for pattern, expected in NAMED.items():
        files = remote_files(f"{s3_url}/{pattern}")
        assert {str(each).removeprefix(f"{s3_url}/"): each.below for each in files} == expected
    for pattern in ("lo", "log/*.tsv"):
        with pytest.raises(InputError, match="no such file or folder"):
            remote_files(f"{s3_url}/{pattern}")

    (file,) = remote_files(f"{s3_url}/{ODD}")
    file.download(tmp_path / "copy")
    assert (tmp_path / "copy").read_text() == ODD
    bucket.write(ODD, b"other")
    with pytest.raises(BucketError, match="replaced while it was being read"):
        file.download(tmp_path / "copy")


def test_the_object_that_stands_for_an_empty_folder_is_an_empty_file(s3_url, tmp_path):
    RemoteFile("shop", "listed/without/its/slash", 0, "", "slash").download(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == b""


def test_a_url_is_spelled_in_one_way():
    for given in ("s3://shop/model/", "S3://shop/model", Path("s3://shop/model")):
        assert locate(given) == "s3://shop/model"
    assert (locate("s3://shop/"), locate("s3/model")) == ("s3://shop", Path("s3/model"))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("gs://shop/model", "gs:// is unknown"),
        ("https://host/log.csv?signature=hunter2", "https:// is unknown"),
        ("s3://key:hunter2/x@shop/model", "give keys in AWS_ACCESS_KEY_ID"),
        ("s3://", "needs a bucket's name"),
        ("s3://shop/a/../b", "can't hold"),
    ],
)
def test_a_bad_url_is_refused_without_its_secret(url, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        locate(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("AWS_ACCESS_KEY_ID", "hunter2", "doesn't know the key"),
        ("AWS_SECRET_ACCESS_KEY", "hunter2", "doesn't go with"),
        ("AWS_SESSION_TOKEN", "hunter2", "AWS_SESSION_TOKEN is not valid"),
        ("AWS_ACCESS_KEY_ID", "hunter2\n", "a line break"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:{port}", r"127.0.0.1:\d+ can't be reached"),
    ],
)
def test_a_failure_names_its_cause_and_no_secret(s3_url, monkeypatch, name, value, cause):
    monkeypatch.setenv(name, value.format(port=free_port()))
    with pytest.raises(BucketError, match=cause) as refusal:
        Bucket(s3_url).read("current.json")
    told = "".join(traceback.format_exception(refusal.value))
    assert not any(secret in told for secret in ("hunter2", ACCESS_KEY, SECRET_KEY, "<Code>"))


def test_a_missing_bucket_is_not_an_empty_one(s3_url):
    assert Bucket(s3_url).read("current.json") is None
    for attempt in (Bucket("s3://absent").read, Bucket("s3://absent").files):
        with pytest.raises(BucketError, match="no such bucket"):
            attempt("current.json")


def test_a_forked_process_is_refused_before_it_hangs(s3_url, monkeypatch):
    monkeypatch.setattr(client, "_first_process", os.getppid)
    with pytest.raises(BucketError, match="forked"):
        Bucket(s3_url).read("current.json")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"AWS_PROFILE": "work"}, "doesn't read AWS_PROFILE"),
        ({"AWS_ACCESS_KEY_ID": "key"}, "set both"),
        ({"AWS_ENDPOINT_URL": ""}, "is empty"),
        ({"AWS_ENDPOINT_URL": "127.0.0.1:9000"}, "must be an address"),
        ({"AWS_ENDPOINT_URL": "http://key:secret@127.0.0.1"}, "must be an address"),
    ],
)
def test_variables_that_would_mislead_are_refused(monkeypatch, variables, cause):
    """No client is made here, since one without keys would look for some."""
    monkeypatch.setattr(os, "environ", variables)
    with pytest.raises(BucketError, match=cause):
        check_variables()
