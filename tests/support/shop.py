"""Requests and model directories that the service's tests share."""

import shutil
import stat
from types import SimpleNamespace
from urllib.parse import quote

import numpy as np
import polars as pl

from tests.support.planted import FEW_STEPS
from tigon_models.bundle.directory import ModelDirectory

MODES = ("hybrid", "liger", "generative", "dense")
PRINTER, INK = "alder-classic-printer", "alder-classic-ink-cartridge"
BOUGHT_AT = 1_750_000_000
LATER = 1_762_600_000  # after the shop's log, so that the counts take it
# In the simulated shop, ink follows a printer within the hour.
AFTER_PRINTER = {"history": [{"item_id": PRINTER, "timestamp": BOUGHT_AT}], "now": BOUGHT_AT + 600}


def new_ink(item_id, **attributes):
    text = {"title": "Alder Classic Ink Cartridge XL", "categories": "Office > Ink Cartridge"}
    return {"item_id": item_id, "brand": "Alder", "price": 12.5} | text | attributes


def path_of(item_id):
    return "/items/" + quote(item_id, safe="").replace(".", "%2E")


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def without_id(answer):
    """Each showing of a list has an ID of its own."""
    return {name: value for name, value in answer.items() if name != "recommendation_id"}


def refused(response, status):
    """Return the message of an error that has the documented shape."""
    assert response.status_code == status, response.text
    assert response.json().keys() == {"error"}
    assert response.json()["error"].keys() == {"code", "message"}
    return response.json()["error"]["message"]


def register(client, *items):
    return ok(client.post("/items", json={"items": list(items)}))["items"]


def recommended(client, **fields):
    answer = ok(client.post("/recommend", json=AFTER_PRINTER | fields))
    return [item["item_id"] for item in answer["items"]]


def event(user_id, item_id=PRINTER, seconds=0, **fields):
    """An event some seconds after `LATER`."""
    return {"user_id": user_id, "item_id": item_id, "timestamp": LATER + seconds} | fields


def record(client, *events):
    return ok(client.post("/events", json={"events": list(events)}))


def counted(client):
    return ok(client.get("/readyz"))["counted_events"]


def listed_anywhere(client):
    """Return every item that any route, mode or fallback lists when asked for all."""
    requests = [AFTER_PRINTER | {"mode": mode, "k": 1000} for mode in MODES]
    requests.append({"history": [], "k": 1000})
    answers = ok(client.post("/recommend/batch", json={"requests": requests}))["results"]
    answers.append(ok(client.post("/recommend", json=requests[0])))
    answers.append(ok(client.post("/similar", json={"item_id": PRINTER, "k": 1000})))
    return {item["item_id"] for answer in answers for item in answer["items"]}


def writable_copy(source, target):
    shutil.copytree(source, target, dirs_exist_ok=True)
    for path in (target, *target.rglob("*")):
        path.chmod(path.stat().st_mode | stat.S_IWUSR)
    return target


def add_version(model_dir, source=None):
    """Publish a copy of the current bundle, or of that of the directory `source`."""
    directory = ModelDirectory(model_dir)
    with directory.staging() as staged:
        bundle = ModelDirectory(source or model_dir).open()
        writable_copy(bundle.path, staged.path)
        return directory.publish(staged)


def bare_model(trained_once, stories):
    """Given vectors of four numbers and no attributes; a dense head alone; no notion of time."""
    vectors = np.random.default_rng(0).normal(size=(len(stories.items), 4)).tolist()
    items = stories.items.select("item_id", embedding=pl.Series(vectors))
    lacking = {f"network.{part}": False for part in ("sid_head", "gap_tokens", "request_time")}
    data = SimpleNamespace(events=stories.events, items=items)
    return trained_once("bare-model", FEW_STEPS | lacking, data=data)
