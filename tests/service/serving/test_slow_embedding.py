"""With the text encoder held up, everything that doesn't need it goes on."""

import threading
from concurrent.futures import ThreadPoolExecutor

from starlette.testclient import TestClient

from tests.support.shop import INK, new_ink, ok, recommended, register
from tigon_models.text.encoders import HashedEncoder
from tigon_service.api.app import create_app
from tigon_service.events.stores.urls import open_event_store
from tigon_service.items.replica import Replica
from tigon_service.items.stores.urls import open_store
from tigon_service.serving.worker import Worker
from tigon_service.settings import Settings


def test_embedding_stalls_neither_recommending_nor_hiding(model_dir, monkeypatch):
    entered, released, encode = threading.Semaphore(0), threading.Event(), HashedEncoder.encode

    def held_up(encoder, texts):
        entered.release()
        assert released.wait(30)
        return encode(encoder, texts)

    monkeypatch.setattr(HashedEncoder, "encode", held_up)
    settings = Settings(model_dir=model_dir)
    app = create_app(Worker(settings, Replica(open_store(settings)), open_event_store(settings)))
    item_ids = ["a", "b", "c"]
    with TestClient(app) as client, ThreadPoolExecutor(3) as pool:
        writes = [pool.submit(register, client, new_ink(item_id)) for item_id in item_ids]
        assert entered.acquire(timeout=30)
        assert entered.acquire(timeout=30)

        assert INK in recommended(client)
        ok(client.patch(f"/items/{INK}", json={"hidden": True}))
        assert INK not in recommended(client)
        assert not any(write.done() for write in writes)
        released.set()
        assert [write.result()[0]["item_id"] for write in writes] == item_ids
