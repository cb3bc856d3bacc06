"""A well-behaved client's longest pause beside each rough client. Run it on an idle machine."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.load import closed_loop, post
from benchmarks.runs import print_table
from tests.support import rough_clients as rough
from tests.support.processes import TIGON, Service, wait_until
from tests.support.shop import ok, register
from tigon_models.bundle.directory import ModelDirectory

IMPORTED_ITEMS, LONG_ITEMS, CONNECTIONS = 20_000, 1000, 800
Client = Callable[[Service, float], None]


def sending(data: bytes) -> Client:
    """Send the same again as soon as it is answered."""

    def run(service: Service, until: float) -> None:
        while time.monotonic() < until:
            with rough.connect(service, data) as connection, suppress(ConnectionError):
                rough.answer(connection)

    return run


def posting(body: bytes, path: str = "/recommend") -> Client:
    return sending(rough.head(len(body), path) + body)


def stalling(data: bytes) -> Client:
    def run(service: Service, until: float) -> None:
        with rough.connections(service, CONNECTIONS, data):
            time.sleep(max(until - time.monotonic(), 0))

    return run


def clients() -> dict[str, Client]:
    start, repeated = '{"history": [], ', rough.repeated
    request = {"history": [], "k": 1000, "include_attributes": True, "filter": {"long": True}}
    batch = json.dumps({"requests": [request] * 256}).encode()
    return {
        "None": lambda _, until: time.sleep(until - time.monotonic()),
        "8 MiB of unknown fields": posting(repeated(start, '"x%d": 1', "}")),
        "A filter list of 8 MiB": posting(repeated(start + '"filter": {"a": [', '"%d"', "]}}")),
        "8 MiB of conditions": posting(repeated(start + '"filter": {', '"x%d": 1', "}}")),
        "256 lists of 1,000 items with long attributes": posting(batch, "/recommend/batch"),
        "Megabytes of headers": sending(rough.HALF_HEADERS + b"pe: " + b"x" * 2**22),
        f"{CONNECTIONS} silent connections": stalling(b""),
        f"{CONNECTIONS} that stop in the headers": stalling(rough.HALF_HEADERS),
        f"{CONNECTIONS} that stop in the body": stalling(rough.head(1000) + b"{"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_dir", type=Path, help="one that reads text; best of hashed text")
    parser.add_argument("--seconds", type=float, default=5, help="beside each client")
    options = parser.parse_args()
    item_id = ModelDirectory(options.model_dir).open().document("item_ids")[0]
    requests = [post("/recommend", {"history": [{"item_id": item_id, "timestamp": 1_700_000_000}]})]
    rows = []

    def beside(name: str, client: Client, seconds: float = options.seconds) -> None:
        """In a process of its own. Any failure there ends the benchmark."""
        asking = pool.submit(closed_loop, service.port, requests, 1, seconds)
        client(service, time.monotonic() + seconds - 1)
        latencies = 1000 * asking.result()
        rows.append([name, f"{len(latencies):,}", f"{np.max(latencies):.0f} ms"])

    def importing(service: Service, _: float) -> None:
        lines = (json.dumps(rough.ordinary_item(number)) for number in range(IMPORTED_ITEMS))
        (file := store.with_name("items.jsonl")).write_text("\n".join(lines))
        before = ok(service.client.get("/model"))["items"]
        command = [*TIGON, "items", "import", options.model_dir, file, "--store", store]
        subprocess.run(command, check=True, stdout=sys.stderr)
        wait_until(lambda: ok(service.client.get("/model"))["items"] == before + IMPORTED_ITEMS)

    with ProcessPoolExecutor(1) as pool, tempfile.TemporaryDirectory() as folder:
        pool.submit(int).result()  # forks before any connection is open
        service = Service(options.model_dir, store=(store := Path(folder, "store.sqlite")))
        service.limits = {resource.RLIMIT_NOFILE: 512}
        with service:
            long = {"title": "Ink", "long": True, "notes": "x" * 30_000}
            for first in range(0, LONG_ITEMS, 200):
                register(service.client, *({"item_id": str(first + n)} | long for n in range(200)))
            for name, client in clients().items():
                beside(name, client)
            beside(f"An import of {IMPORTED_ITEMS:,} items", importing, 6 * options.seconds)
    print_table(["Rough client", "Requests beside it, none failed", "The longest"], rows)


if __name__ == "__main__":
    main()
