"""One worker's latency and throughput under a shop's traffic. Run it on an idle machine."""

import argparse
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import psutil

from benchmarks.event_speed import new_traffic
from benchmarks.latency import CLIENTS, ITEMS_A_SECOND, bare_service, lone_ms, registrations
from benchmarks.load import closed_loop, open_loop, post
from benchmarks.runs import print_table
from benchmarks.sent_events import sent_events
from tests.support.processes import RedisServer, Service, wait_until
from tests.support.shop import add_version, ok, record, writable_copy
from tigon_models.bundle.directory import ModelDirectory
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.reading.load import read_dataset

PARTS = ("requests", "throughput", "tail")
USERS, ROUNDS, CROWD = 300, 5, 1000
EVENTS_A_SECOND, EVENTS_A_CALL = 500, 10
BOOSTS = 8
Row = list[str]
Stream = tuple[Sequence[bytes], float]  # requests, and how many a second


def compared(name: str, ours: float, base: float, unit: str = "ms") -> Row:
    if unit == "ms":
        return [name, f"{ours:.2f} against {base:.2f} ms", f"{ours / base:.2f}x"]
    return [name, f"{ours:,.0f} against {base:,.0f}", f"{ours / base:.0%}"]


def inline_requests(dataset: Dataset, length: int, **fields: object) -> list[bytes]:
    """Where a log has no history so long, consecutive users' events are joined."""
    log = dataset.log
    ends = log.offsets[1:][(log.lengths >= min(length, 20)) & (log.offsets[1:] >= length)]
    histories = (sent_events(dataset, np.arange(end - length, end)) for end in ends[:100])
    keys = "item_id", "timestamp"
    bodies = ([{key: event[key] for key in keys} for event in each] for each in histories)
    return [post("/recommend", {"history": history, **fields}) for history in bodies]


class Shop:
    def __init__(self, service: Service, model: Path, log: Path, seconds: float) -> None:
        self._service, self._model, self._seconds = service, model, seconds
        files = (next(log.glob(f"{name}.*")) for name in ("events", "items"))
        self._dataset = dataset = read_dataset(*files)[0]
        users = np.random.default_rng(0).permutation(len(dataset.log.lengths))[:USERS]
        self._mix = []  # whole histories: half of them stored, and half inline
        for user in users.tolist():
            events = sent_events(dataset, np.arange(*dataset.log.offsets[user : user + 2])[-1000:])
            if user % 2:
                record(service.client, *events)
                self._mix.append(post("/recommend", {"user_id": events[0]["user_id"]}))
            else:
                history = [{k: v for k, v in e.items() if k != "user_id"} for e in events]
                self._mix.append(post("/recommend", {"history": history}))

    def _lone(self, *streams: Sequence[bytes]) -> list[float]:
        port, seconds = self._service.port, self._seconds / 2
        rounds = [[lone_ms(port, each, seconds) for each in streams] for _ in range(ROUNDS)]
        return np.median(rounds, axis=0).tolist()

    def _rate(self, port: int, requests: Sequence[bytes], clients: int) -> float:
        seconds = self._seconds * (2 if clients == CROWD else 1)
        return len(closed_loop(port, requests, clients, seconds, may_refuse=True)) / seconds

    def requests(self) -> list[Row]:
        catalogue = self._dataset.catalogue
        name = "brand" if "brand" in catalogue.attributes.columns else catalogue.text_columns[0]
        values = catalogue.attributes[name].drop_nulls().value_counts(sort=True)[name]
        boosts = [{"filter": {name: value}, "factor": 1.5} for value in islice(values, BOOSTS)]
        ruled = inline_requests(self._dataset, 20, boost=boosts, max_per={name: 2}, explain=True)
        plain, with_rules, long = self._lone(
            inline_requests(self._dataset, 20), ruled, inline_requests(self._dataset, 1000)
        )
        return [
            compared(f"{BOOSTS} boosts, a cap and reasons, against none", with_rules, plain),
            compared("A history of 1,000 events against one of 20", long, plain),
        ]

    def throughput(self) -> list[Row]:
        requests, port = inline_requests(self._dataset, 20), self._service.port
        with bare_service() as bare:
            runs = (bare, CLIENTS), (port, CLIENTS), (port, CROWD)
            rounds = [[self._rate(at, requests, n) for at, n in runs] for _ in range(ROUNDS)]
        parsing, peak, crowded = np.median(rounds, axis=0)
        return [
            compared("Requests a second against a route that only parses", peak, parsing, ""),
            compared(f"Answered with {CROWD:,} connections, against {CLIENTS}", crowded, peak, ""),
        ]

    def _writes(self, causes: Sequence[str], seconds: float) -> list[Stream]:
        streams = []
        if "events" in causes:
            rate = EVENTS_A_SECOND / EVENTS_A_CALL
            calls = (list(islice(self._events, EVENTS_A_CALL)) for _ in range(int(seconds * rate)))
            streams.append(([post("/events", {"events": call}) for call in calls], rate))
        if "items" in causes:
            streams.append(([*islice(self._items, int(seconds * ITEMS_A_SECOND))], ITEMS_A_SECOND))
        return streams

    def _peak(self, causes: Sequence[str]) -> float:
        """Requests a second beside some writes."""
        port, seconds = self._service.port, 3 * self._seconds
        with ThreadPoolExecutor(1) as writer:
            writing = writer.submit(open_loop, port, self._writes(causes, seconds), seconds)
            answered = len(closed_loop(port, self._mix, CLIENTS, seconds))
            writing.result()
        return answered / seconds

    def tail(self) -> list[Row]:
        """Each cause alone, and then all at once, at half of the peak beside events and items."""
        service, seconds = self._service, 5 * self._seconds
        count = round(3 * seconds * EVENTS_A_SECOND)
        self._events = iter(new_traffic(self._dataset, self._model, count))
        count = round(3 * seconds * ITEMS_A_SECOND) + 1
        self._items = iter(registrations(self._dataset.catalogue, count))
        open_loop(service.port, [([next(self._items)], 1)], 1)  # the encoder's first run is slow
        (lone,) = self._lone(self._mix)
        alone, peak = self._peak([]), self._peak(["events", "items"])
        rows = [
            compared("Requests a second beside events and items, against alone", peak, alone, "")
        ]
        rate = peak / 2
        for causes in ([], ["events"], ["items"], ["a swap"], ["events", "items", "a swap"]):
            streams = [(self._mix, rate), *self._writes(causes, seconds)]
            directory = ModelDirectory(self._model)
            version = add_version(self._model) if "a swap" in causes else directory.current()
            threading.Timer(1, directory.activate, [version]).start()
            p50, p99 = 1000 * np.quantile(open_loop(service.port, streams, seconds)[0], [0.5, 0.99])
            wait_until(lambda v=version: ok(service.client.get("/model"))["version"] == v)
            name = f"p99 at {rate:.0f} a second, with {', '.join(causes) or 'nothing else'}"
            rows.append(compared(f"{name} (p50 {p50:.1f} ms)", p99, lone))
        resident = psutil.Process(service.process.pid).memory_info().rss
        return [*rows, ["The worker's resident memory", f"{resident / 1e6:.0f} MB", ""]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_dir", type=Path, help="copied, and left as it is")
    parser.add_argument("log", type=Path, help="the folder with its events and items")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seconds", type=float, default=2, help="of a round; the tail takes five")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = writable_copy(options.model_dir, Path(folder, "model"))
        with (
            RedisServer(Path(folder, "redis"), durable=True) as redis,
            Service(model, store=redis.url) as service,
        ):
            shop = Shop(service, model, options.log, options.seconds)
            rows = [row for part in options.only for row in getattr(shop, part)()]
    print_table(["Measure", "Figures", "Ratio"], rows)


if __name__ == "__main__":
    main()
