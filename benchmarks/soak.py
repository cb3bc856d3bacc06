"""A bounded soak: two workers on Redis, under reads, writes, model swaps and Redis crashes.

    python -m benchmarks.soak MODEL_DIR

It exits with 1 if a /recommend failed, an acknowledged write was lost or memory kept growing.
"""

import argparse
import json
import random
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from tests.support.processes import RedisServer, Service, wait_until
from tests.support.shop import add_version, writable_copy
from tigon_models.bundle.directory import ModelDirectory

WRITE_SECONDS = 0.05
WRITTEN_ITEMS = 300  # a fixed set, so that the catalogue's growth isn't taken for a leak
OUTAGE_SECONDS = 2
ALLOWED_GROWTH = 1.05  # of memory, from the third quarter of the run to the last
MEGABYTE = 10**6


@dataclass
class Tally:
    latencies: list[float] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    prices: dict[str, int | None] = field(default_factory=dict)  # as acknowledged; None: deleted
    writes: int = 0
    refused_writes: int = 0
    lost: set[str] = field(default_factory=set)
    memory: list[tuple[int, int]] = field(default_factory=list)  # requests so far, largest RSS


def read(client: httpx.Client, item_ids: list[str], count: int, seed: int, tally: Tally) -> None:
    rng = random.Random(seed)
    for _ in range(count):
        history = [
            {"item_id": rng.choice(item_ids), "timestamp": 1_700_000_000 + rng.randrange(10**7)}
            for _ in range(rng.randint(1, 20))
        ]
        started = time.perf_counter()
        try:
            response = client.post("/recommend", json={"history": history})
            if not response.is_success or len(response.json()["items"]) != 10:
                tally.failures.append(response.text)
        except httpx.TransportError as error:
            tally.failures.append(repr(error))
        tally.latencies.append(time.perf_counter() - started)


def price_of(client: httpx.Client, item_id: str) -> int | None:
    response = client.get(f"/items/{item_id}")
    return None if response.status_code == 404 else response.json()["attributes"]["price"]


def write(client: httpx.Client, samples: list[dict], done: threading.Event, tally: Tally) -> None:
    """Register, change and delete items, checking each one's last write before the next."""
    rng = random.Random(0)
    while not done.wait(WRITE_SECONDS):
        item_id = f"soak-{rng.randrange(WRITTEN_ITEMS)}"
        if price_of(client, item_id) != tally.prices.get(item_id):
            tally.lost.add(item_id)
        exists = tally.prices.get(item_id) is not None
        method = rng.choice(["POST", "PATCH", "DELETE"]) if exists else "POST"
        item = (rng.choice(samples) if method == "POST" else {}) | {"price": tally.writes}
        if method == "DELETE":
            request = client.build_request(method, f"/items/{item_id}")
        else:
            body = {"items": [item | {"item_id": item_id}]}
            request = client.build_request(method, "/items", json=body)
        retried = False
        deadline = time.monotonic() + 60
        while (response := client.send(request)).status_code == 503 and time.monotonic() < deadline:
            tally.refused_writes += 1
            retried = True
            time.sleep(0.2)
        # A deletion that got a 503 may have been made all the same.
        if not (retried and method == "DELETE" and response.status_code == 404):
            response.raise_for_status()
        tally.prices[item_id] = None if method == "DELETE" else tally.writes
        tally.writes += 1


def spread(count: int, requests: int, action: str) -> list[tuple[float, str]]:
    return [(requests * (number + 0.5) / count, action) for number in range(count)]


def soak(model_dir: Path, folder: Path, options: argparse.Namespace) -> dict[str, object]:
    directory = ModelDirectory(writable_copy(model_dir, folder / "model"))
    versions = [add_version(directory.path), directory.current()]
    bundle = directory.open()
    item_ids = bundle.document("item_ids") + [f"soak-{n}" for n in range(WRITTEN_ITEMS)]
    tally, done = Tally(), threading.Event()
    started = time.monotonic()
    with (
        RedisServer(folder / "redis", durable=True) as redis,
        Service(directory.path, workers=2, store=redis.url, keep_alive_seconds=86_400) as service,
        ThreadPoolExecutor(3) as pool,
    ):
        readers, probes = (list(service.connect_to_each_worker().values()) for _ in range(2))
        workers = service.workers()
        samples = [item["attributes"] for item in probes[0].get("/items?limit=500").json()["items"]]
        if bundle.manifest.embedding.kind == "given":
            rng, width = random.Random(0), bundle.manifest.embedding.width
            samples = [s | {"embedding": [rng.gauss() for _ in range(width)]} for s in samples]
        writer = pool.submit(write, service.connect(), samples, done, tally)
        reading = [
            pool.submit(read, client, item_ids, options.requests // 2, seed, tally)
            for seed, client in enumerate(readers)
        ]
        plan = spread(options.swaps, options.requests, "swap")
        plan += spread(options.restarts, options.requests, "restart")
        plan += spread(400, options.requests, "weigh")
        try:
            for due, action in sorted(plan):
                while len(tally.latencies) < due and not all(one.done() for one in reading):
                    time.sleep(0.05)
                if action == "weigh":
                    resident = max(worker.memory_info().rss for worker in workers)
                    tally.memory.append((int(due), resident))
                elif action == "restart":
                    redis.kill()
                    time.sleep(OUTAGE_SECONDS)
                    redis.start()
                else:
                    directory.activate(versions[0])
                    for probe in probes:
                        wait_until(lambda p=probe: p.get("/model").json()["version"] == versions[0])
                    versions.reverse()
            for one in reading:
                one.result()
        finally:
            done.set()
        writer.result()
        swaps = service.metric("tigon_model_loads_total", outcome="loaded") / len(workers)

        # The workers must agree with the ledger, and so must a new one, which has only Redis.
        time.sleep(1)
        tally.lost |= {k for p in probes for k, v in tally.prices.items() if price_of(p, k) != v}
        service.stop()
        client = service.start().client
        tally.lost |= {key for key, price in tally.prices.items() if price_of(client, key) != price}

    quarters = [
        statistics.median(size for at, size in tally.memory if at * 4 // options.requests == part)
        for part in range(4)
    ]
    percentiles = statistics.quantiles(tally.latencies, n=100)
    return {
        "seconds": round(time.monotonic() - started),
        "requests": len(tally.latencies),
        "failed_requests": len(tally.failures),
        "first_failures": tally.failures[:3],
        "p50_ms": round(percentiles[49] * 1000, 2),
        "p99_ms": round(percentiles[98] * 1000, 2),
        "acknowledged_writes": tally.writes,
        "writes_refused_and_retried": tally.refused_writes,
        "lost_writes": len(tally.lost),
        "swaps_per_worker": swaps,
        "redis_restarts": options.restarts,
        "worker_megabytes_by_quarter": [round(size / MEGABYTE, 1) for size in quarters],
        "passed": not (tally.failures or tally.lost) and quarters[3] < ALLOWED_GROWTH * quarters[2],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_dir", type=Path, help="copied, and left as it is")
    parser.add_argument("--requests", type=int, default=200_000)
    parser.add_argument("--swaps", type=int, default=20)
    parser.add_argument("--restarts", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        figures = soak(options.model_dir, Path(folder), options)
    print(json.dumps(figures, indent=2))
    raise SystemExit(0 if figures["passed"] else 1)


if __name__ == "__main__":
    main()
