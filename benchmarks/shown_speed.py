"""What remembering lists costs a request by `user_id` on a Redis that syncs every write.

    python -m benchmarks.shown_speed MODEL_DIR [EARLIER_CHECKOUT]

The baseline is a worker that neither reads nor stores lists, or else that of another checkout. The
CPU time is the worker's and Redis's. It holds on a busy machine too, and the other columns don't.
"""

import os
import random
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil

from benchmarks.load import post, send_all
from benchmarks.runs import print_table
from tests.support import processes
from tests.support.shop import ok, record
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.timestamps import DAY, HOUR

USERS, EVENTS, ROUNDS = 300, 20, 4
EARLIER_LISTS = (0, 20)  # of each user at the start; every round adds three
SERVE = """
import sys
sys.path[:0] = [sys.argv[1] + part for part in ("", "/models", "/offline", "/service")]
del sys.argv[1]
{}
from tigon.cli.main import main
main()
"""
WITHOUT_LISTS = """
from tigon_service.events.feed import EventFeed
from tigon_service.serving.pages import Pages
Pages.ask = Pages.join = lambda *_: None
EventFeed.histories = lambda feed, user_ids, _, read=EventFeed.histories: read(feed, user_ids)
"""


class Side:
    def __init__(self, stack: ExitStack, model: Path, checkout: Path, patch: str = "") -> None:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        redis = stack.enter_context(processes.RedisServer(folder, durable=True))
        processes.TIGON = [sys.executable, "-c", SERVE.format(patch), os.fspath(checkout.resolve())]
        patient = {"store_timeout_seconds": 20, "history_timeout_seconds": 20}
        self.service = stack.enter_context(processes.Service(model, store=redis.url, **patient))
        pids = self.service.process.pid, redis.client.info("server")["process_id"]
        self._processes = list(map(psutil.Process, pids))

    def measure(self, requests: list[bytes], clients: int) -> np.ndarray:
        """Return each request's share of the wall time and of the CPU time, in microseconds."""
        started = np.array([time.perf_counter(), self._cpu_seconds()])
        send_all(self.service.port, requests, clients)
        ended = time.perf_counter()
        time.sleep(0.25)  # the last lists are stored and counted
        return 1e6 * (np.array([ended, self._cpu_seconds()]) - started) / len(requests)

    def _cpu_seconds(self) -> float:
        return sum(sum(each.cpu_times()[:2]) for each in self._processes)


def main(model: Path, earlier: Path | None) -> None:
    item_ids = ModelDirectory(model).open().document("item_ids")
    chance, start, rows = random.Random(0), int(time.time()) - 7 * DAY, []
    with ExitStack() as stack:
        before = Side(stack, model, earlier or Path(), "" if earlier else WITHOUT_LISTS)
        after = Side(stack, model, Path())
        for lists in EARLIER_LISTS:
            user_ids, hours = [f"{lists}-{n}" for n in range(USERS)], iter(range(lists, 1000))
            for part in np.array_split(user_ids, 10):
                events = [
                    {"user_id": user_id, "item_id": item_id, "timestamp": start - n}
                    for user_id in part.tolist()
                    for n, item_id in enumerate(chance.sample(item_ids, EVENTS))
                ]
                for side in (before, after):
                    record(side.service.client, *events)
            for hour in range(lists):
                for part in np.array_split(user_ids, 2):
                    shown = {"timestamp": start + hour * HOUR}
                    body = [
                        shown | {"user_id": user_id, "item_ids": chance.sample(item_ids, 10)}
                        for user_id in part.tolist()
                    ]
                    ok(after.service.client.post("/shown", json={"lists": body}))
            found: dict[int, list[list[np.ndarray]]] = {1: [], 64: []}
            for _ in range(ROUNDS):
                for clients, passes in ((1, 1), (64, 2)):
                    times = [start + next(hours) * HOUR for _ in range(passes)]  # so no reloads
                    requests = [
                        post("/recommend", {"user_id": user_id, "now": now})
                        for now in times
                        for user_id in user_ids
                    ]
                    found[clients].append([it.measure(requests, clients) for it in (before, after)])
            for clients, rounds in found.items():
                wall, cpu = np.median(rounds, axis=0)[:, 0], np.mean(rounds, axis=0)[:, 1]
                cells = [f"{a:.0f}, {b:.0f} ({b / a:.2f}x)" for a, b in (cpu, wall, 1e6 / wall)]
                rows.append([f"{lists} to {lists + 3 * ROUNDS}", str(clients), *cells])
    names = "µs of CPU", "µs a request", "Requests a second"
    print_table(["A user's lists", "Clients", *(f"{it}: without, with" for it in names)], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None)
