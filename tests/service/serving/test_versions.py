import threading
import weakref
from queue import SimpleQueue

from tests.support.shop import add_version
from tigon_models.bundle.directory import ModelDirectory
from tigon_service.events.stores.urls import open_event_store
from tigon_service.items.replica import Replica
from tigon_service.items.stores.urls import open_store
from tigon_service.serving import versions
from tigon_service.serving.worker import Worker
from tigon_service.settings import Settings


def test_a_replaced_version_is_freed_but_not_by_the_last_request(model_dir, monkeypatch):
    settings = Settings(model_dir=model_dir)
    worker = Worker(settings, Replica(open_store(settings)), open_event_store(settings))
    answered, retire, freed_by = threading.Event(), versions._retire, SimpleQueue()
    monkeypatch.setattr(versions, "_retire", lambda old: answered.wait(30) and retire(old))
    in_use = worker.ranker
    weakref.finalize(in_use.bundle, lambda: freed_by.put(threading.current_thread()))

    ModelDirectory(model_dir).activate(add_version(model_dir))
    worker.model.reload()
    del in_use
    assert freed_by.empty()
    answered.set()
    assert freed_by.get(timeout=30) is not threading.current_thread()
