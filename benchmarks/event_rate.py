"""Events a second on one Redis, against an earlier release, taking turns in one run.

    python -m benchmarks.event_rate [MODEL_DIR]

The events are simulated. The model must be one that the release reads: by default, its tiny shop.
"""

import argparse
import io
import random
import subprocess
import tarfile
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.event_speed import EVENTS_A_CALL, Bench, open_bench
from benchmarks.load import post, send_all
from benchmarks.release import ROOT, Side
from benchmarks.runs import print_table
from tests.released.release import RELEASES, SHOP_MODEL, Release
from tigon_models.bundle.directory import ModelDirectory

USERS, CALLS_A_TURN, CLIENTS = 5_000, 20, 4


def simulated_calls(model: Path, count: int) -> list[bytes]:
    """Views, and one purchase in ten, from just after the model's log."""
    bundle, rng = ModelDirectory(model).open(), random.Random(0)
    item_ids, start = bundle.document("item_ids"), bundle.manifest.trained_on["last_timestamp"] + 1
    events = []
    for number in range(count * EVENTS_A_CALL):
        event = {"user_id": f"user-{rng.randrange(USERS)}", "item_id": rng.choice(item_ids)}
        order = {"event_type": "purchase", "order_id": number, "quantity": 1, "value": 19.9}
        details = {"event_type": "view"} if number % 10 else order
        events.append(event | details | {"timestamp": start + number})
    return [
        post("/events", {"events": events[at : at + EVENTS_A_CALL]})
        for at in range(0, len(events), EVENTS_A_CALL)
    ]


def rates(bench: Bench, calls: list[bytes]) -> np.ndarray:
    """Return events a second, and a second of the worker's and Redis's CPU time."""
    started, spent = time.perf_counter(), bench.cpu_seconds()
    send_all(bench.service.port, calls, CLIENTS)
    seconds = np.array([time.perf_counter() - started, bench.cpu_seconds() - spent])
    return len(calls) * EVENTS_A_CALL / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_dir", type=Path, nargs="?")
    parser.add_argument("--commit", default="2b579af", help="the release")
    parser.add_argument("--turns", type=int, default=25, help="of 2,000 events each")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as started:
        work, benches = Path(folder), []
        archive = subprocess.check_output(["git", "archive", options.commit], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(work / "release", filter="data")
        model = options.model_dir
        model = model or Release(RELEASES / options.commit).unpack_models(work / "m") / SHOP_MODEL
        for source in (work / "release", ROOT):
            with Side(source=source, folder=work).running():
                benches.append(started.enter_context(open_bench(model)))
        calls = simulated_calls(model, options.turns * CALLS_A_TURN)
        turns = (calls[at : at + CALLS_A_TURN] for at in range(0, len(calls), CALLS_A_TURN))
        figures = np.array([[rates(bench, turn) for bench in benches] for turn in turns])
        for bench in benches:
            recorded = bench.service.metric("tigon_events_total", outcome="recorded")
            if recorded != len(calls) * EVENTS_A_CALL:
                raise SystemExit(f"only {recorded:,.0f} events were recorded")
    rows = [
        [
            name,
            *(f"{np.median(each):,.0f}" for each in pairs.T),
            f"{np.median(pairs[:, 1] / pairs[:, 0]):.2f}x",
        ]
        for name, pairs in zip(
            ("Events a second", "Events a CPU second"), figures.transpose(2, 0, 1), strict=True
        )
    ]
    print_table(["", options.commit, "This checkout", "Ratio"], rows)


if __name__ == "__main__":
    main()
