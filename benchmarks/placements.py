"""Compares a request for a stored placement with the same rules in the request, by CPU time.

It calls a worker's ASGI app in this process, so that no client's or socket's time dilutes the
difference. With --workers, it also times how soon a saved rule reaches two worker processes.
"""

import argparse
import asyncio
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import orjson

from tests.support.processes import Service, wait_until
from tigon_service.api.app import create_app
from tigon_service.events.stores.urls import open_event_store
from tigon_service.items.replica import Replica
from tigon_service.items.stores.urls import open_store
from tigon_service.placements.placement import content_of
from tigon_service.serving.worker import Worker
from tigon_service.settings import Settings

ROUNDS, REQUESTS, SAVES = 60, 20, 20


async def post(app, body: bytes) -> list[str]:
    sent, messages = [], [{"type": "http.request", "body": body}]

    async def receive():
        return messages.pop() if messages else await asyncio.Future()

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": "/recommend", "query_string": b""}
    await app(scope | {"headers": []}, receive, send)
    return [item["item_id"] for item in orjson.loads(sent[1]["body"])["items"]]


async def compare(settings: Settings) -> None:
    worker = Worker(settings, Replica(open_store(settings)), open_event_store(settings))
    app, item_ids = create_app(worker), worker.ranker.catalogue.listed_ids()
    history = [{"item_id": item_id, "timestamp": 1_300_000_000} for item_id in item_ids[:5]]
    in_price = {"filter": {"price": {"gte": 1}}}
    promoted = {"boost": [{"filter": {"price": {"gt": 5}}, "factor": 1.5}]}
    promoted |= {"pin": [{"item_id": item_ids[5], "position": 1}]}
    cases = {
        "only k": {"k": 8},
        "a filter, a boost, a pin and 20 exclusions": {"k": 8, "exclude": item_ids[6:26]}
        | in_price
        | promoted,
    }
    for name, rules in cases.items():
        worker.placements.save("stored", content_of({"rules": rules}))
        stored = orjson.dumps({"history": history, "placement": "stored"})
        sent = orjson.dumps({"history": history, "placement": "sent"} | rules)
        assert await post(app, stored) == await post(app, sent)
        seconds = {stored: [], sent: []}
        for number in range(ROUNDS):
            for body in (stored, sent) if number % 2 else (sent, stored):
                started = time.process_time()
                for _ in range(REQUESTS):
                    await post(app, body)
                seconds[body].append((time.process_time() - started) / REQUESTS)
        ratio = median(a / b for a, b in zip(seconds[stored], seconds[sent], strict=True))
        first, second = (f"{median(each) * 1e6:.0f} us" for each in seconds.values())
        print(f"{name}: stored {first}, sent {second}, {ratio:.3f}x")


def time_spreading(model: Path) -> None:
    with Service(model, workers=2) as service:
        clients, seconds = list(service.connect_to_each_worker().values()), []
        asked = {"history": [], "placement": "home"}
        for k in range(11, 11 + SAVES):
            clients[0].put("/placements/home", json={"rules": {"k": k}}).raise_for_status()
            saved = time.monotonic()
            wait_until(
                lambda k=k: all(
                    len(each.post("/recommend", json=asked).json()["items"]) == k
                    for each in clients
                )
            )
            seconds.append(time.monotonic() - saved)
    print(f"both workers follow a save: median {median(seconds):.3f} s, most {max(seconds):.3f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a model whose items have a price")
    parser.add_argument("--workers", action="store_true")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        asyncio.run(compare(Settings(model_dir=options.model, store=f"{folder}/store.sqlite")))
    if options.workers:
        time_spreading(options.model)


if __name__ == "__main__":
    main()
