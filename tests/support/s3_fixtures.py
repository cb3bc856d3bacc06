"""Fixtures that start a real S3 server."""

import os
from functools import partial
from unittest import mock

import pytest

from tests.support.processes import free_port
from tests.support.programs import require_program
from tests.support.s3_server import S3Server


@pytest.fixture(scope="session")
def shared_s3(tmp_path_factory):
    require_program("minio", install="`micromamba install -c conda-forge minio-server`")
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3_url(shared_s3):
    """The URL of an empty folder in a bucket, with the variables that reach it."""
    with mock.patch.dict(os.environ):
        shared_s3.point_at(os.environ)
        yield shared_s3.new_url()


@pytest.fixture
def s3_outage(s3_url):
    """Return a context in which the server's address is a port that nothing listens on."""
    nowhere = f"http://127.0.0.1:{free_port()}"
    return partial(mock.patch.dict, os.environ, AWS_ENDPOINT_URL=nowhere)


@pytest.fixture
def add_small_version(s3_url, story_model):
    """Publish a real manifest and two small files, which is quicker than a whole model."""
    import numpy as np

    from tigon_models.bundle.directory import ModelDirectory

    source = ModelDirectory(story_model())
    manifest, directory = source.peek(source.current()).document("manifest"), ModelDirectory(s3_url)

    def add():
        with directory.staging() as writer:
            writer.document("manifest", manifest)
            writer.document("item_ids", ["a"])
            writer.array("counts/pairs", np.arange(3))
            return directory.publish(writer)

    return add
