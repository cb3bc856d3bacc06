"""Memory and CPU time as a simulated log grows tenfold, and its catalogue stays the same.

python -m benchmarks.large_logs WORK [--release CHECKOUT] [--only train events] [--sqlite]

The log is one CSV file in time order, with text IDs, event types and ten events for each user.
Each run leaves a receipt in WORK, and is not repeated while that is there.
"""

import argparse
import os
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.reading import in_new_process
from benchmarks.release import Side
from benchmarks.runs import print_table, run_once, train_once
from benchmarks.simulated import write_simulated
from tests.support.processes import RedisServer

PARTS = "train", "events"
ITEMS = 20_000
TYPES = {"view": 0.8, "add_to_cart": 0.12, "purchase": 0.08}
# The network's size adds the same memory at both sizes of log, and a small one spares an hour.
SMALL_NETWORK = {
    "network__width": 32,
    "network__layers": 1,
    "network__head_width": 16,
    "network__feed_forward": 64,
    "training__negatives": 256,
    "training__batch_size": 512,
}
RELEASE_STEPS = 20  # the peak doesn't depend on their number


def write_log(folder: Path, events: int) -> None:
    write_simulated(folder, ITEMS, events)
    types = np.random.default_rng(0).choice(len(TYPES), events, p=list(TYPES.values()))
    log = pl.read_parquet(folder / "events.parquet").with_columns(
        user_id=pl.format("customer-{}", pl.col("user_id") * 7919 % 10**8 + 10**8),
        event_type=pl.Series(list(TYPES)).gather(types),
    )
    log.sort("timestamp").write_csv(folder / "events.csv")
    (folder / "events.parquet").unlink()


def training_cost(folder: Path) -> dict:
    return vars(
        train_once(folder, folder / "epoch", threads=1, training__epochs=1, **SMALL_NETWORK)
    )


def event_costs(folder: Path, sqlite: bool) -> tuple[dict, dict]:
    """Import the log into an empty store, and export it again."""
    os.environ["TIGON_STORE_TIMEOUT_SECONDS"] = "60"
    kind, log, out = "sqlite" if sqlite else "redis", folder / "events.csv", folder / "out.parquet"
    receipts = [folder / f"{name}-{kind}.json" for name in ("import", "export")]
    if not receipts[1].exists():
        receipts[0].unlink(missing_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=folder) as place,
        nullcontext() if sqlite else RedisServer(place, forgetful=True) as redis,
    ):
        store = place, "--store", redis.url if redis else f"{place}/store.sqlite"
        imported = run_once(receipts[0], "events", "import", *store, log)
        if redis:
            print(
                f"Redis has {redis.client.info('memory')['used_memory'] / 1e6:,.0f} MB", flush=True
            )
        return imported, run_once(receipts[1], "events", "export", *store, "--out", out)


def release_cost(source: Path, folder: Path) -> dict:
    with Side(source, folder).running():
        out = folder / "release-memory"
        return vars(train_once(folder, out, threads=1, training__steps=RELEASE_STEPS))


def row(name: str, costs: Sequence[dict], added: int) -> list[str]:
    peaks, seconds = ([each[key] for each in costs] for key in ("peak_bytes", "cpu_seconds"))
    return [
        name,
        *(f"{each / 1e6:,.0f}" for each in peaks),
        f"{peaks[1] / peaks[0]:.2f}x",
        f"{(peaks[1] - peaks[0]) / added:.0f}",
        *(f"{each:,.0f}" for each in seconds),
        f"{seconds[1] / seconds[0]:.1f}x",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--release", type=Path, help="a checkout of an earlier release")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--sqlite", action="store_true", help="in place of Redis")
    options = parser.parse_args()
    sizes = options.events // 10, options.events
    folders = [options.work / f"log-{size}" for size in sizes]
    for size, folder in zip(sizes, folders, strict=True):
        if not (folder / "events.csv").exists():
            # A child starts from its parent's peak memory, so the parent stays small.
            in_new_process(write_log, folder, size)
    costs: dict[str, Sequence[dict]] = {}
    if "events" in options.only:
        pairs = [event_costs(folder, options.sqlite) for folder in folders]
        costs["events import"], costs["events export"] = zip(*pairs, strict=True)
    if "train" in options.only:
        costs["train, one epoch"] = list(map(training_cost, folders))
    if options.release:
        costs["train, the release"] = [release_cost(options.release, each) for each in folders]
    peaks, seconds = ([f"{unit}, {size:,}" for size in sizes] for unit in ("Peak MB", "CPU s"))
    header = ["Simulated events", *peaks, "Ratio", "Bytes an added event", *seconds, "Ratio"]
    print_table(header, [row(name, each, sizes[1] - sizes[0]) for name, each in costs.items()])


if __name__ == "__main__":
    main()
