"""Times one worker and an update against an earlier release, taking turns. Use an idle machine.

Each side trains its own two models, unless WORK has them. With them, a run takes four minutes.
"""

import argparse
import io
import os
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil

from benchmarks.event_speed import new_traffic
from benchmarks.latency import CLIENTS, ITEMS_A_SECOND, registrations
from benchmarks.load import closed_loop, open_loop, post
from benchmarks.mix import CROWD, EVENTS_A_CALL, EVENTS_A_SECOND, inline_requests
from benchmarks.runs import print_table, train_once
from benchmarks.update import PERIODS, log_up_to
from tests.support.processes import RedisServer, Service
from tigon_offline.data.reading.load import read_dataset

ROOT = Path(__file__).parents[1]
PARTS = ("lone", "throughput", "tail", "update")
TAIL_ROUNDS, TAIL_SECONDS = 3, 10
Figures = dict[str, np.ndarray]  # by measure: [rounds, the release and this checkout]


@dataclass
class Side:
    source: Path
    folder: Path  # of its models

    def running(self) -> AbstractContextManager[object]:
        """Let the processes that start meanwhile import Tigon from this side's source."""
        folders = (str(self.source / name) for name in ("", "models", "offline", "service"))
        return patch.dict(os.environ, PYTHONPATH=os.pathsep.join(folders), PYTHONSAFEPATH="1")

    def model(self, name: str, data: Path) -> Path:
        if not (self.folder / name / "current.json").exists():
            with self.running():
                train_once(data, self.folder / name, threads=1)
        return self.folder / name


def taking_turns(sides: Sequence[object], rounds: int, measure: Callable) -> np.ndarray:
    """Turns are short, so that both sides meet a shared host in the same state."""
    return np.array([[measure(side) for side in sides] for _ in range(rounds)])


def lone_ms(ports: Sequence[int], requests: Sequence[bytes]) -> np.ndarray:
    turns = taking_turns(ports, 13, lambda port: np.median(closed_loop(port, requests, 1, 0.4)))
    return 1000 * turns[1:]


def rates(ports: Sequence[int], requests: Sequence[bytes], clients: int) -> np.ndarray:
    seconds = 4 if clients == CROWD else 2

    def rate(port: int) -> float:
        return len(closed_loop(port, requests, clients, seconds, may_refuse=True)) / seconds

    return taking_turns(ports, 3 if clients == CROWD else 5, rate)


def tail_ms(
    writes: dict[int, tuple[Iterator[dict], Iterator[bytes]]], requests: list[bytes], rate: float
) -> np.ndarray:
    """`writes` has the events and the new items for each port."""

    def p99(port: int, seconds: int = TAIL_SECONDS) -> float:
        (events, items), calls = writes[port], EVENTS_A_SECOND // EVENTS_A_CALL
        sent = ([*islice(events, EVENTS_A_CALL)] for _ in range(seconds * calls))
        streams = [
            (requests, rate),
            ([post("/events", {"events": call}) for call in sent], calls),
            ([*islice(items, seconds * ITEMS_A_SECOND)], ITEMS_A_SECOND),
        ]
        return 1000 * np.quantile(open_loop(port, streams, seconds)[0], 0.99)

    for port in writes:
        p99(port, 2)  # the text encoder's first run is slow
    return taking_turns(list(writes), TAIL_ROUNDS, p99)


def serving(sides: Sequence[Side], data: Path, parts: Sequence[str]) -> Figures:
    models = [side.model(data.name, data) for side in sides]
    dataset, _ = read_dataset(*(next(data.glob(f"{name}.*")) for name in ("events", "items")))
    requests, figures = inline_requests(dataset, 20), {}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        services = []
        for number, (side, model) in enumerate(zip(sides, models, strict=True)):
            redis = stack.enter_context(RedisServer(Path(folder, str(number)), durable=True))
            with side.running():
                services.append(stack.enter_context(Service(model, store=redis.url)))
        ports = [service.port for service in services]
        if "lone" in parts:
            figures["A lone request, ms"] = lone_ms(ports, requests)
            figures["With 1,000 events, ms"] = lone_ms(ports, inline_requests(dataset, 1000))
        if "throughput" in parts or "tail" in parts:
            figures["Requests a second"] = peaks = rates(ports, requests, CLIENTS)
            peak = np.median(peaks, axis=0)
        if "throughput" in parts:
            crowded = 100 * rates(ports, requests, CROWD) / peak
            figures[f"Answered with {CROWD:,} connections, % of that"] = crowded
        if "tail" in parts:
            seconds = TAIL_ROUNDS * TAIL_SECONDS + 2
            events = new_traffic(dataset, models[1], seconds * EVENTS_A_SECOND)
            items = registrations(dataset.catalogue, seconds * ITEMS_A_SECOND)
            writes = {port: (iter(events), iter(items)) for port in ports}
            name = f"p99 at {peak[0] / 2:.0f} a second, with events and new items, ms"
            figures[name] = tail_ms(writes, requests, peak[0] / 2)
        resident = [psutil.Process(each.process.pid).memory_info().rss for each in services]
    return figures | {"A worker's memory afterwards, MB": np.array([resident]) / 1e6}


def updating(sides: Sequence[Side], data: Path, work: Path) -> Figures:
    """An update after 10% more events, on one thread."""
    before, after = (log_up_to(data, share, work / "logs") for share in PERIODS["test"][:2])

    def cpu_seconds(side: Side) -> float:
        parent = side.model(data.name, before)
        with tempfile.TemporaryDirectory() as folder, side.running():
            out = Path(folder, parent.name)
            for store in side.folder.glob(f"{parent.name}.store.sqlite"):
                shutil.copy(store, folder)
            shutil.copytree(parent, out, ignore=shutil.ignore_patterns("cost.json"))
            return train_once(after, out, "--update", threads=1).cpu_seconds

    return {"An update, CPU s": taking_turns(sides, 1, cpu_seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="has the folders beauty and online-retail")
    parser.add_argument("work", type=Path, help="keeps the release's source, and the models")
    parser.add_argument("--commit", default="2b579af", help="the release; one with no C in it")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    work = options.work.resolve()
    if not (source := work / options.commit / "source").exists():
        archive = subprocess.check_output(["git", "archive", options.commit], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(source, filter="data")
    sides, figures = [Side(source, source.parent), Side(ROOT, work / "checkout")], {}
    if set(options.only) - {"update"}:
        figures |= serving(sides, options.data / "beauty", options.only)
    if "update" in options.only:
        figures |= updating(sides, options.data / "online-retail", work)
    rows = []
    for name, pairs in figures.items():
        ratios = pairs[:, 1] / pairs[:, 0]
        spread = f" ({ratios.min():.2f} to {ratios.max():.2f})" if len(ratios) > 1 else ""
        medians = (f"{each:,.{2 if each < 100 else 0}f}" for each in np.median(pairs, axis=0))
        rows.append([name, *medians, f"{np.median(ratios):.2f}x{spread}"])
    print_table(["", options.commit, "This checkout", "Ratio"], rows)


if __name__ == "__main__":
    main()
