"""Two servers with no shared disk, on one Redis and one bucket, under load on loopback.

    python -m benchmarks.bucket MODEL_DIR

They go through a new version, a rollback, half a version, and a bucket that hangs and then dies.
It needs `minio` and `redis-server`, and exits with 1 if a list or an event failed, or if a server
didn't report a fault.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from tests.support.processes import TIGON, RedisServer, Service
from tests.support.s3_server import S3Server
from tests.support.shop import add_version
from tigon_models.buckets.client import Bucket
from tigon_models.bundle.directory import ModelDirectory

CLIENTS = 2  # of each server
USERS = 1000
LISTS_A_CLICK = 5
MAX_SECONDS = 900
LAG = "tigon_model_directory_lag_seconds"


@dataclass
class Phase:
    latencies: list[float] = field(default_factory=list)
    clicks: int = 0
    failed_lists: list[str] = field(default_factory=list)
    failed_clicks: list[str] = field(default_factory=list)


class Load:
    def __init__(self, item_ids: list[str], rate: float) -> None:
        self.phase = "steady"
        self.phases: dict[str, Phase] = defaultdict(Phase)
        self.done = threading.Event()
        self._item_ids, self._gap = item_ids, 2 * CLIENTS / rate

    def send(self, client: httpx.Client, seed: int) -> None:
        """Half of the lists are by `user_id`. A click quotes its list, and must be credited."""
        rng, started = random.Random(seed), time.monotonic()
        for number in range(int(MAX_SECONDS / self._gap)):
            due = started + number * self._gap - time.monotonic()
            if self.done.wait(due) or time.monotonic() - started > MAX_SECONDS:
                return
            phase, user = self.phases[self.phase], f"user-{rng.randrange(USERS)}"
            history = [
                {"item_id": each, "timestamp": time.time() - 600}
                for each in rng.sample(self._item_ids, 5)
            ]
            body = {"user_id": user} if number % 2 else {"history": history}
            asked = time.perf_counter()
            answer = post(client, "/recommend", body)
            phase.latencies.append(time.perf_counter() - asked)
            if len(answer.get("items", [])) != 10:
                phase.failed_lists.append(str(answer))
            elif number % LISTS_A_CLICK == 0:
                click = {
                    "user_id": user,
                    "item_id": answer["items"][0]["item_id"],
                    "timestamp": time.time(),
                }
                click |= {
                    "recommendation_id": answer["recommendation_id"],
                    "event_id": f"{seed}-{number}",
                }
                receipt = post(client, "/events", {"events": [click]})
                phase.clicks += 1
                if receipt.get("recorded") != 1 or receipt["warnings"]:
                    phase.failed_clicks.append(str(receipt))


def post(client: httpx.Client, path: str, body: dict) -> dict:
    try:
        return client.post(path, json=body).json()
    except httpx.TransportError as error:
        return {"error": repr(error)}


def until_all(servers: list[Service], holds: Callable[[Service], bool]) -> None:
    deadline = time.monotonic() + 120
    while not all(map(holds, servers)):
        if time.monotonic() > deadline:
            raise SystemExit("\n".join(["A server never got there:", *map(Service.log, servers)]))
        time.sleep(0.25)


def go_through_faults(
    source: Path, url: str, s3: S3Server, servers: list[Service], load: Load, outage: float
) -> None:
    directory = ModelDirectory(url)
    first = directory.current()

    def serving(version: str) -> None:
        until_all(servers, lambda it: it.client.get("/readyz").json()["model_version"] == version)
        time.sleep(3)

    def roll_back() -> None:
        subprocess.run([*TIGON, "models", "rollback", url], check=True, stdout=subprocess.DEVNULL)

    serving(first)
    load.phase = "a new version"
    directory.activate(second := add_version(url, source))
    serving(second)

    load.phase = "a rollback"
    roll_back()
    serving(first)

    load.phase = "half a version"
    half, bucket = add_version(url, source), Bucket(url)
    files = [f"versions/{half}/{each.name}" for each in bucket.files(f"versions/{half}")]
    bucket.delete([name for name in files if name.endswith(".npy")][::2])
    pointer = {"format": 1, "version": half, "earlier": [first]}  # as an unfinished copy would
    bucket.write("current.json", json.dumps(pointer).encode())
    until_all(servers, lambda it: it.metric("tigon_model_loads_total", outcome="refused") > 0)
    serving(first)
    roll_back()

    load.phase = "the bucket hangs"
    s3.freeze()
    until_all(servers, lambda it: it.metric(LAG) > outage)

    load.phase = "the bucket is down"
    s3.kill()
    until_all(servers, lambda it: it.metric(LAG) > 2 * outage)

    load.phase = "a new version after it"
    s3.start()
    until_all(servers, lambda it: it.metric(LAG) < outage)
    directory.activate(last := add_version(url, source))
    serving(last)


def measure(source: Path, folder: Path, options: argparse.Namespace) -> dict[str, object]:
    load = Load(ModelDirectory(source).open().document("item_ids"), options.rate)
    with S3Server(folder / "s3") as s3, RedisServer(folder / "redis") as redis:
        s3.point_at(os.environ)
        url = s3.new_url()
        ModelDirectory(url).activate(add_version(url, source))
        # Each has a temporary folder of its own.
        with Service(url, store=redis.url) as one, Service(url, store=redis.url) as other:
            servers = [one, other]
            clients = [server.connect() for server in servers for _ in range(CLIENTS)]
            with ThreadPoolExecutor(len(clients)) as pool:
                sending = pool.map(load.send, clients, range(len(clients)))
                try:
                    go_through_faults(source, url, s3, servers, load, options.outage)
                finally:
                    load.done.set()
                list(sending)
            copies = [len(list(each.folder.rglob("manifest.json"))) for each in servers]
            s3.freeze()
            time.sleep(2)  # so that a poll is in flight
            statuses = [server.stop() for server in servers]
    phases = load.phases
    failures = [text for each in phases.values() for text in each.failed_lists + each.failed_clicks]
    return {
        "phases": {
            name: {
                "lists": len(phase.latencies),
                "failed_lists": len(phase.failed_lists),
                "clicks": phase.clicks,
                "failed_clicks": len(phase.failed_clicks),
                "p99_ms": round(statistics.quantiles(phase.latencies, n=100)[98] * 1000, 1),
            }
            for name, phase in phases.items()
        },
        "first_failures": failures[:3],
        "versions_on_each_disk": copies,
        "exit_statuses_while_the_bucket_hangs": statuses,
        "passed": not failures and not any(statuses) and copies == [1, 1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_dir", type=Path, help="uploaded, and left as it is")
    parser.add_argument("--rate", type=float, default=100, help="lists a second, at most")
    parser.add_argument("--outage", type=float, default=25, help="seconds, of each kind; up to 100")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        figures = measure(options.model_dir, Path(folder), options)
    print(json.dumps(figures, indent=2))
    raise SystemExit(0 if figures["passed"] else 1)


if __name__ == "__main__":
    main()
