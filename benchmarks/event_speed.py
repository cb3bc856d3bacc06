"""What events cost on Redis: lists by `user_id`, and events a second. Run it on an idle machine."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from benchmarks.latency import CLIENTS, ROUNDS
from benchmarks.load import closed_loop, post, send_all
from benchmarks.runs import print_table
from benchmarks.sent_events import sent_events
from tests.support.processes import RedisServer, Service
from tests.support.shop import counted, ok, record
from tigon_models.bundle.directory import ModelDirectory
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.reading.load import read_dataset

USERS = 200
EVENTS_A_CALL = 100


class Bench:
    """One worker, and a Redis that syncs every write to disk."""

    def __init__(self, service: Service, redis: RedisServer) -> None:
        self.service, self.redis = service, redis
        self.worker = psutil.Process(service.process.pid)
        self.server = psutil.Process(redis.client.info("server")["process_id"])

    def cpu_seconds(self, sender: psutil.Process | None = None) -> float:
        """Of Redis and of the process that talks to it, by default the worker."""
        return sum(sum(each.cpu_times()[:2]) for each in (sender or self.worker, self.server))


@contextmanager
def open_bench(model: Path) -> Iterator[Bench]:
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(folder, durable=True) as redis,
        Service(model, store=redis.url) as service,
    ):
        yield Bench(service, redis)


def by_user(bench: Bench, dataset: Dataset, length: int, seconds: float) -> list[list[str]]:
    """Real users' last `length` events, stored and inline."""
    log, port = dataset.log, bench.service.port
    stored, inline = [], []
    for user in np.flatnonzero(log.lengths >= length)[:USERS]:
        events = sent_events(dataset, np.arange(length) + log.offsets[user + 1] - length)
        user_id = f"{length}-{user}"
        record(bench.service.client, *(event | {"user_id": user_id} for event in events))
        history = ok(bench.service.client.get(f"/users/{user_id}"))["events"]
        stored.append(post("/recommend", {"user_id": user_id}))
        inline.append(post("/recommend", {"history": history}))
    if not stored:
        return []

    def measure(requests: list[bytes]) -> tuple[float, float, float]:
        spent = bench.cpu_seconds()
        lone = closed_loop(port, requests, 1, seconds)
        spent = bench.cpu_seconds() - spent
        rate = len(closed_loop(port, requests, CLIENTS, seconds / 2)) / (seconds / 2)
        return 1000 * np.median(lone), 1000 * spent / len(lone), 1000 / rate

    closed_loop(port, stored + inline, 1, seconds / 2)
    rounds = np.array([[measure(stored), measure(inline)] for _ in range(ROUNDS)])
    if missing := bench.service.metric("tigon_missing_histories_total"):
        raise SystemExit(f"{missing:.0f} lists lacked their history; is the machine idle?")
    names = "a lone request", "its CPU time, with Redis's", f"a request among {CLIENTS} clients'"
    return [
        [
            f"`user_id` against {length} events inline: {name}",
            f"{a:.2f} against {b:.2f} ms",
            f"{a / b:.2f}x",
        ]
        for name, (a, b) in zip(names, np.median(rounds, axis=0).T, strict=True)
    ]


def new_traffic(dataset: Dataset, model: Path, count: int) -> list[dict]:
    """The newest events of the model's items, moved past its log so that they count."""
    bundle, log = ModelDirectory(model).open(), dataset.log
    known = dataset.catalogue.item_ids.is_in(bundle.document("item_ids")).to_numpy()
    order = log.timestamps.argsort(kind="stable")
    events = sent_events(dataset, order[known[log.items[order]]][-count:])
    shift = bundle.manifest.trained_on["last_timestamp"] + 1 - events[0]["timestamp"]
    return [event | {"timestamp": event["timestamp"] + shift} for event in events]


def throughput(bench: Bench, events: list[dict]) -> list[list[str]]:
    def bare(calls: list[list[dict]]) -> None:
        for call in calls:
            pipeline = bench.redis.client.pipeline(transaction=False)
            for event in call:
                pipeline.xadd("bare", {k: v for k, v in event.items() if v is not None})
            pipeline.execute()

    def measure(calls: list[list[dict]], clients: int) -> list[float]:
        requests, figures = [post("/events", {"events": call}) for call in calls], []
        for send, sender in (
            (lambda: send_all(bench.service.port, requests, clients), None),
            (lambda: bare(calls), psutil.Process()),
        ):
            started, spent = time.perf_counter(), bench.cpu_seconds(sender)
            send()
            figures += [time.perf_counter() - started, bench.cpu_seconds(sender) - spent]
        return figures

    calls = [events[at : at + EVENTS_A_CALL] for at in range(0, len(events), EVENTS_A_CALL)]
    size, rows = len(calls) // (2 * ROUNDS), []
    parts = (calls[at : at + size] for at in range(0, len(calls), size))
    rounds = np.array(
        [[measure(next(parts), clients) for clients in (1, 4)] for _ in range(ROUNDS)]
    )
    for name, figures in zip(("one client", "four clients"), rounds.sum(axis=0), strict=True):
        ours, our_cpu, theirs, their_cpu = ROUNDS * size * EVENTS_A_CALL / figures
        for unit, a, b in (("second", ours, theirs), ("CPU second", our_cpu, their_cpu)):
            title = f"Events a {unit} from {name}, against a bare pipeline"
            rows.append([title, f"{a:,.0f} against {b:,.0f}", f"{a / b:.0%}"])
    sent = bench.service.metric("tigon_events_total")
    return [
        *rows,
        ["Of those events, counted", f"{counted(bench.service.client):,} of {sent:,.0f}", ""],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_dir", type=Path)
    parser.add_argument("events", type=Path, help="the log that it was trained on")
    parser.add_argument("--only", choices=["users", "events"])
    parser.add_argument("--lengths", type=int, nargs="+", default=[20, 200], help="of histories")
    parser.add_argument("--seconds", type=float, default=1, help="of each load test")
    parser.add_argument("--count", type=int, default=100_000, help="events to send; 1,000 or more")
    options = parser.parse_args()
    dataset, _ = read_dataset(options.events)
    rows = []
    if options.only != "events":
        with open_bench(options.model_dir) as bench:
            for length in options.lengths:
                rows += by_user(bench, dataset, length, options.seconds)
    if options.only != "users":
        with open_bench(options.model_dir) as bench:
            rows += throughput(bench, new_traffic(dataset, options.model_dir, options.count))
    print_table(["Measure", "Figures", "Ratio"], rows)


if __name__ == "__main__":
    main()
