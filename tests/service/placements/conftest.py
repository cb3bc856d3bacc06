"""These tests need a catalogue, and no good model: a release's stored one spares the training."""

from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from tests.released.release import MAIN_MODEL, RELEASES, Release
from tests.support.shop import writable_copy
from tigon_service.api.app import create_app
from tigon_service.events.stores.urls import open_event_store
from tigon_service.items.replica import Replica
from tigon_service.items.stores.urls import open_store
from tigon_service.serving.worker import Worker
from tigon_service.settings import Settings


@pytest.fixture(scope="session")
def stored_model(tmp_path_factory):
    return Release(RELEASES / "2b579af").unpack_models(tmp_path_factory.mktemp("old")) / MAIN_MODEL


@pytest.fixture
def model_dir(stored_model, tmp_path):
    return writable_copy(stored_model, tmp_path / "model")


@pytest.fixture
def serve(model_dir):
    """Each call starts a worker in this process, on the same store."""
    with ExitStack() as running:

        def start(**given):
            settings = Settings(model_dir=model_dir, **given)
            worker = Worker(settings, Replica(open_store(settings)), open_event_store(settings))
            return running.enter_context(TestClient(create_app(worker), "http://localhost"))

        yield start


@pytest.fixture
def client(serve):
    return serve()
