"""Times training and a lone request against an earlier release, taking turns in one run."""

import argparse
import io
import os
import subprocess
import tarfile
import tempfile
import time
from contextlib import AbstractContextManager, ExitStack
from http.client import HTTPConnection
from pathlib import Path
from unittest.mock import patch

import numpy as np
import orjson

from benchmarks.runs import Run, print_table, train_once
from tests.support.processes import Service
from tigon_offline.data.reading.load import read_dataset

ROOT = Path(__file__).parents[1]
REQUESTS, HISTORY = 300, 20
ROUNDS, ROUND = 90, 30  # short turns, so that both releases meet a shared host in the same state


def running(source: Path) -> AbstractContextManager[object]:
    """Let the processes that start meanwhile import Tigon from `source`."""
    folders = os.pathsep.join(str(source / name) for name in ("", "models", "offline", "service"))
    return patch.dict(os.environ, PYTHONPATH=folders, PYTHONSAFEPATH="1")


def bodies(run: Run) -> list[bytes]:
    dataset, _ = read_dataset(run.events, run.items)
    log, item_ids = dataset.log, dataset.catalogue.item_ids
    ends = log.offsets[1:][log.lengths >= HISTORY][:REQUESTS]
    histories = (
        [
            {"item_id": item_ids[int(log.items[event])], "timestamp": int(log.timestamps[event])}
            for event in range(end - HISTORY, end)
        ]
        for end in ends
    )
    return [orjson.dumps({"history": history}) for history in histories]


def median_seconds(port: int, requests: list[bytes]) -> float:
    connection, seconds = HTTPConnection("127.0.0.1", port), []
    for body in requests:
        started = time.perf_counter()
        connection.request("POST", "/recommend", body)
        response = connection.getresponse()
        answer = response.read()
        seconds.append(time.perf_counter() - started)
        if response.status != 200:
            raise SystemExit(answer.decode())
    connection.close()
    return float(np.median(seconds))


def median_ratio(pairs: np.ndarray) -> float:
    return float(np.median(pairs[:, 1] / pairs[:, 0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a folder with events and items")
    parser.add_argument("--commit", default="a92b979", help="the release")
    parser.add_argument("--cache", type=Path, help="embedded text for both; else each embeds it")
    parser.add_argument("--work", type=Path, help="keep the two models here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as services:
        work = options.work or Path(folder)
        archive = subprocess.check_output(["git", "archive", options.commit], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(work / "release", filter="data")
        sources, runs, ports = (work / "release", ROOT), [], []
        for number, source in enumerate(sources):
            cache = options.cache or work / f"cache-{number}"
            with running(source), patch.dict(os.environ, TIGON_CACHE=str(cache)):
                runs.append(train_once(options.log, work / f"model-{number}"))
        for source, run in zip(sources, runs, strict=True):
            with running(source):
                ports.append(services.enter_context(Service(run.directory)).port)
        requests = bodies(runs[0])
        turns = (requests[n * ROUND % len(requests) :][:ROUND] for n in range(ROUNDS))
        rounds = [[median_seconds(port, turn) for port in ports] for turn in turns]
    figures = {
        "Training, s": np.array([[run.seconds for run in runs]]),
        "Training, CPU s": np.array([[run.cpu_seconds for run in runs]]),
        "A lone request, ms": 1000 * np.array(rounds),
    }
    rows = [
        [name, *(f"{np.median(each):.3g}" for each in pairs.T), f"{median_ratio(pairs):.2f}x"]
        for name, pairs in figures.items()
    ]
    print_table(["", options.commit, "This checkout", "Ratio"], rows)


if __name__ == "__main__":
    main()
