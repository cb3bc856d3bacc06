"""A bounded soak: two workers on replicated Redis, under reads, item writes and events.

    python -m benchmarks.soak MODEL_DIR [--cluster]

Meanwhile models are swapped and workers are killed. Under Sentinel, the primary restarts, dies, is
cut off, and is replaced by SENTINEL FAILOVER. On a Cluster, a node dies and slots move. It exits
with 1 if a /recommend failed, a worker miscounted, memory kept growing, or anything acknowledged
was lost. The store's URL has no options.
"""

import argparse
import json
import random
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from benchmarks.soak_events import USERS, EventLedger, insist
from tests.support.processes import Service, wait_until
from tests.support.redis_groups import RedisCluster, SentinelGroup, wait_for_replica
from tests.support.shop import add_version, writable_copy
from tigon_models.bundle.directory import ModelDirectory

WRITE_SECONDS = 0.05
WRITTEN_ITEMS = 300  # a fixed set, so that the catalogue's growth isn't taken for a leak
OUTAGE_SECONDS = 2  # of a crash, which is too short for Sentinel to fail over
DOWN_AFTER_SECONDS = 5
STRAY_SECONDS = 2  # for which a replaced primary goes on taking writes
MOVED_SLOTS = 6
REQUESTS_A_CONNECTION = 200  # so that a new worker gets its share
ALLOWED_GROWTH = 1.05  # of memory, from the third quarter of the run to the last
MEGABYTE = 10**6


@dataclass
class Tally:
    latencies: list[float] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    killed: set[int] = field(default_factory=set)  # process IDs
    resent: int = 0  # reads whose connection was to a killed worker
    without_history: int = 0
    prices: dict[str, int | None] = field(default_factory=dict)  # as acknowledged; None: deleted
    writes: int = 0
    refused_writes: int = 0
    lost: set[str] = field(default_factory=set)
    memory: list[tuple[int, int]] = field(default_factory=list)  # requests so far, largest RSS


def read(client: httpx.Client, item_ids: list[str], count: int, seed: int, tally: Tally) -> None:
    rng = random.Random(seed)
    worker = None
    for number in range(count):
        history = [
            {"item_id": rng.choice(item_ids), "timestamp": 1_700_000_000 + rng.randrange(10**7)}
            for _ in range(rng.randint(1, 20))
        ]
        body = {"user_id": rng.randrange(USERS)} if number % 2 else {"history": history}
        is_last = (number + 1) % REQUESTS_A_CONNECTION == 0
        started = time.perf_counter()
        while True:
            try:
                worker = worker or insist(client, "GET", "/readyz", None)[0].json()["worker"]
                headers = {"Connection": "close"} if is_last else {}
                response = client.post("/recommend", json=body, headers=headers)
                if not response.is_success or len(response.json()["items"]) != 10:
                    tally.failures.append(response.text)
                else:
                    tally.without_history += bool(response.json()["warnings"])
            except httpx.TransportError as error:
                cut_off, worker = worker in tally.killed, None
                if cut_off:  # as a proxy would do
                    tally.resent += 1
                    continue
                tally.failures.append(repr(error))
            break
        if is_last or worker in tally.killed:
            worker = None
        tally.latencies.append(time.perf_counter() - started)


def price_of(client: httpx.Client, item_id: str) -> int | None:
    response, _ = insist(client, "GET", f"/items/{item_id}", None)
    return None if response.status_code == 404 else response.json()["attributes"]["price"]


def write(client: httpx.Client, samples: list[dict], done: threading.Event, tally: Tally) -> None:
    """Register, change and delete items, checking each one's last write before the next."""
    rng = random.Random(0)
    while not done.wait(WRITE_SECONDS):
        item_id = f"soak-{rng.randrange(WRITTEN_ITEMS)}"
        if price_of(client, item_id) != tally.prices.get(item_id):
            time.sleep(1)  # after a kill, this may be a worker that didn't take the write
            if price_of(client, item_id) != tally.prices.get(item_id):
                tally.lost.add(item_id)
        exists = tally.prices.get(item_id) is not None
        method = rng.choice(["POST", "PATCH", "DELETE"]) if exists else "POST"
        item = (rng.choice(samples) if method == "POST" else {}) | {"price": tally.writes}
        if method == "DELETE":
            response, retried = insist(client, method, f"/items/{item_id}", None)
        else:
            body = {"items": [item | {"item_id": item_id}]}
            response, retried = insist(client, method, "/items", body)
        tally.refused_writes += retried
        # A deletion that got a 503 may have been made all the same.
        if not (retried and method == "DELETE" and response.status_code == 404):
            response.raise_for_status()
        tally.prices[item_id] = None if method == "DELETE" else tally.writes
        tally.writes += 1


def spread(count: int, requests: int, action: str) -> list[tuple[float, str]]:
    return [(requests * (number + 0.5) / count, action) for number in range(count)]


def replace_worker(service: Service, number: int, tally: Tally) -> None:
    """Kill a worker, and wait until its successor answers."""
    workers = service.workers()
    victim = workers[number % len(workers)]
    tally.killed.add(victim.pid)
    victim.kill()
    known = {worker.pid for worker in workers}

    def successor_answers() -> bool:
        time.sleep(0.2)
        with closing(service.connect()) as client:
            return insist(client, "GET", "/readyz", None)[0].json()["worker"] not in known

    wait_until(successor_answers)


def restart(redis: SentinelGroup) -> None:
    redis.primary.kill()
    time.sleep(OUTAGE_SECONDS)
    wait_for_replica(redis.primary.start())


def die(redis: SentinelGroup | RedisCluster) -> None:
    redis.fail_over()
    time.sleep(OUTAGE_SECONDS)
    redis.rejoin()


def cut_off(redis: SentinelGroup) -> None:
    with redis.cut_off():
        pass
    time.sleep(STRAY_SECONDS)
    redis.settle()


def switch_over(redis: SentinelGroup) -> None:
    redis.switch_over()
    time.sleep(STRAY_SECONDS)
    redis.settle()


def reshard(redis: RedisCluster) -> None:
    source, target = sorted(redis.primaries[:2], key=lambda node: -node.client.dbsize())
    for slot in redis.slots_in_use(source)[:MOVED_SLOTS]:
        with redis.moving(slot, source, target) as move:
            while move(5):
                time.sleep(0.05)
            time.sleep(0.2)


def soak(model_dir: Path, folder: Path, options: argparse.Namespace) -> dict[str, object]:
    directory = ModelDirectory(writable_copy(model_dir, folder / "model"))
    versions = [add_version(directory.path), directory.current()]
    bundle = directory.open()
    item_ids = bundle.document("item_ids") + [f"soak-{n}" for n in range(WRITTEN_ITEMS)]
    tally, done = Tally(), threading.Event()
    started = time.monotonic()
    ledger = EventLedger(bundle)
    if options.cluster:
        group, faults = RedisCluster(folder / "redis", replicas=3, durable=True), [die, reshard]
    else:
        group = SentinelGroup(
            folder / "redis",
            replicas=options.replicas,
            down_after_seconds=DOWN_AFTER_SECONDS,
            durable=True,
        )
        faults = [restart, cut_off, switch_over, die]
    faults *= options.rounds
    coming = iter(faults)
    settings = {"workers": 2, "keep_alive_seconds": 86_400, "snapshot_seconds": 5}
    with (
        group as redis,
        Service(directory.path, store=redis.url, **settings) as service,
        ThreadPoolExecutor(4) as pool,
    ):
        readers, probes = (list(service.connect_to_each_worker().values()) for _ in range(2))
        samples = [item["attributes"] for item in probes[0].get("/items?limit=500").json()["items"]]
        if bundle.manifest.embedding.kind == "given":
            rng, width = random.Random(0), bundle.manifest.embedding.width
            samples = [s | {"embedding": [rng.gauss() for _ in range(width)]} for s in samples]
        writer = pool.submit(write, service.connect(), samples, done, tally)
        sender = pool.submit(ledger.send, service.connect(), done)
        reading = [
            pool.submit(read, client, item_ids, options.requests // 2, seed, tally)
            for seed, client in enumerate(readers)
        ]
        plan = spread(options.swaps, options.requests, "swap")
        plan += spread(len(faults), options.requests, "fault")
        plan += spread(options.kills, options.requests, "kill")
        plan += spread(400, options.requests, "weigh")
        try:
            for due, action in sorted(plan):
                while len(tally.latencies) < due and not all(one.done() for one in reading):
                    time.sleep(0.05)
                if action == "weigh":
                    resident = max(worker.memory_info().rss for worker in service.workers())
                    tally.memory.append((int(due), resident))
                elif action == "fault":
                    next(coming)(redis)
                    ledger.wait_for_more()
                elif action == "kill":
                    replace_worker(service, len(tally.killed), tally)
                    probes = list(service.connect_to_each_worker().values())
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
        sender.result()

        # The workers must agree with the ledger, and so must a new one, which has only Redis.
        time.sleep(1)
        tally.lost |= {k for p in probes for k, v in tally.prices.items() if price_of(p, k) != v}
        events = ledger.audit(redis.url)
        miscounts = sum(map(ledger.miscounts, probes))
        service.stop()
        client = service.start().client
        miscounts += ledger.miscounts(client)
        tally.lost |= {key for key, price in tally.prices.items() if price_of(client, key) != price}

    quarters = [
        statistics.median(size for at, size in tally.memory if at * 4 // options.requests == part)
        for part in range(4)
    ]
    percentiles = statistics.quantiles(tally.latencies, n=100)
    wrong = [tally.failures, tally.lost, miscounts]
    wrong += [events["events_stored_twice"], events["events_lost"]]
    return {
        "seconds": round(time.monotonic() - started),
        "requests": len(tally.latencies),
        "failed_requests": len(tally.failures),
        "first_failures": tally.failures[:3],
        "requests_resent_after_a_kill": tally.resent,
        "lists_without_their_history": tally.without_history,
        "p50_ms": round(percentiles[49] * 1000, 2),
        "p99_ms": round(percentiles[98] * 1000, 2),
        "acknowledged_writes": tally.writes,
        "writes_refused_and_retried": tally.refused_writes,
        "lost_writes": len(tally.lost),
        **events,
        "miscounts": miscounts,
        "swaps": options.swaps,
        "killed_workers": len(tally.killed),
        "redis_faults": [fault.__name__ for fault in faults],
        "worker_megabytes_by_quarter": [round(size / MEGABYTE, 1) for size in quarters],
        "passed": not any(wrong) and quarters[3] < ALLOWED_GROWTH * quarters[2],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_dir", type=Path, help="copied, and left as it is")
    parser.add_argument("--requests", type=int, default=200_000)
    parser.add_argument("--swaps", type=int, default=20)
    parser.add_argument("--kills", type=int, default=4, help="of a worker")
    parser.add_argument("--rounds", type=int, default=1, help="of each of Redis's faults")
    parser.add_argument("--replicas", type=int, default=1, help="under Sentinel")
    parser.add_argument("--cluster", action="store_true", help="three primaries, each replicated")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        figures = soak(options.model_dir, Path(folder), options)
    print(json.dumps(figures, indent=2))
    raise SystemExit(0 if figures["passed"] else 1)


if __name__ == "__main__":
    main()
