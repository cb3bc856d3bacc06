"""A worker whose model directory is in a bucket."""

import pytest
from fastapi.testclient import TestClient

from tests.support.shop import add_version, event, ok, record, refused
from tigon_models.buckets.client import Bucket
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.errors import BucketError
from tigon_service.api.app import create_app
from tigon_service.events.stores.urls import open_event_store
from tigon_service.items.replica import Replica
from tigon_service.items.stores.urls import open_store
from tigon_service.serving.worker import Worker
from tigon_service.settings import Settings


@pytest.fixture
def worker(s3_url, story_model, tmp_path):
    """It never polls by itself."""
    ModelDirectory(s3_url).activate(add_version(s3_url, story_model()))
    settings = Settings(model_dir=s3_url, store=f"{tmp_path}/store", model_poll_seconds=3600)
    return Worker(settings, Replica(open_store(settings)), open_event_store(settings))


@pytest.fixture
def client(worker):
    with TestClient(create_app(worker), "http://localhost") as running:
        yield running


def test_lists_events_and_results_outlast_an_outage(worker, client, s3_outage, monkeypatch):
    started = ok(client.post("/experiment", json={"popular": True}))["experiment"]
    worker.model._looked_at -= 3600 + 100
    with s3_outage():
        with pytest.raises(BucketError):
            worker.model.is_outdated()
        answer = ok(client.post("/recommend", json={"user_id": "ann"}))
        click = event("ann", answer["items"][0]["item_id"])
        receipt = record(client, click | {"recommendation_id": answer["recommendation_id"]})
        assert (receipt["recorded"], receipt["warnings"]) == (1, [])
        assert ok(client.get("/results"))["current_version"] == answer["model_version"]
        assert ok(client.get("/experiment"))["experiment"]["id"] == started["id"]
        for path in ("/model/reload", "/experiment/stop"):
            assert "can't be reached" in refused(client.post(path, json={}), 503)
        assert lag(client) >= 100
    assert not worker.model.is_outdated()
    assert lag(client) == 0
    ok(client.post("/experiment/stop", json={}))


def lag(client):
    lines = client.get("/metrics").text.splitlines()
    return next(float(it.split()[1]) for it in lines if it.startswith("tigon_model_directory_lag"))


def test_half_a_version_is_refused_until_it_is_whole(client, s3_url, story_model):
    directory, bucket = ModelDirectory(s3_url), Bucket(s3_url)
    first, second = directory.current(), add_version(s3_url, story_model())
    directory.activate(second)
    kept = bucket.read(name := f"versions/{second}/item_ids.json")
    bucket.delete([name])
    message = refused(client.post("/model/reload"), 409)
    assert f"still serving {first}" in message
    assert "item_ids.json is missing" in message
    assert 'tigon_model_loads_total{outcome="refused"} 1' in client.get("/metrics").text
    bucket.write(name, kept.data)
    assert ok(client.post("/model/reload"))["version"] == second
