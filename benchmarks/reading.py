"""What reading a clean, simulated log costs, against a bare `polars.read_csv` of the same file.

python -m benchmarks.reading [--events 10000000]
"""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.events import read_events
from tigon_offline.data.reading.findings import Findings
from tigon_offline.data.reading.load import read_dataset

EVENTS_PER_USER = 10
EVENTS_PER_ITEM = 10
EMBEDDING_WIDTH = 64
YEAR = 365 * 86_400


def write_files(folder: Path, events: int) -> None:
    """Write a year's events in time order, with popular and rare items, and their catalogue."""
    random = np.random.default_rng(0)
    items = events // EVENTS_PER_ITEM
    numeric = pl.DataFrame(
        {
            "user_id": random.integers(events // EVENTS_PER_USER, size=events),
            "item_id": (items * random.random(events) ** 3).astype(np.int64),
            "timestamp": 1_700_000_000 + np.sort(random.integers(YEAR, size=events)),
        }
    )
    item_id = pl.format("B{}", pl.col("item_id").cast(pl.String).str.zfill(9)).alias("item_id")
    textual = numeric.with_columns(
        pl.format("user-{}", pl.col("user_id").hash()).alias("user_id"),
        item_id,
        pl.from_epoch("timestamp").cast(pl.Datetime("ms")),
    )
    numeric.write_csv(folder / "numeric.csv")
    textual.write_csv(folder / "textual.csv", datetime_format="%Y-%m-%dT%H:%M:%SZ")
    textual.write_parquet(folder / "events.parquet")
    catalogue = pl.DataFrame(
        {
            "item_id": np.arange(items),
            "price": random.integers(100, 10_000, size=items) / 100,
            "embedding": random.standard_normal((items, EMBEDDING_WIDTH), dtype=np.float32),
        }
    )
    catalogue.with_columns(
        item_id,
        pl.col("embedding").arr.to_list(),
        title=pl.format("Simulated product number {}", "item_id"),
        brand=pl.format("Brand {}", pl.col("item_id") % 1000),
    ).write_parquet(folder / "items.parquet")


def seconds(read: Callable[[], object]) -> tuple[float, float]:
    """Return the wall and CPU time of one call."""
    wall, cpu = time.perf_counter(), time.process_time()
    read()
    return time.perf_counter() - wall, time.process_time() - cpu


def compare(path: Path, repeats: int) -> None:
    readers = {
        "polars.read_csv": partial(pl.read_csv, path),
        "... parsing dates": partial(pl.read_csv, path, try_parse_dates=True),
        "checked events": lambda: read_events(path, InputOptions(), Findings()),
        "whole dataset": partial(read_dataset, path),
    }
    # Taking turns spreads a busy machine's noise over them all.
    runs = [[seconds(read) for read in readers.values()] for _ in range(repeats)]
    best = np.min(runs, axis=0)
    for name, (wall, cpu) in zip(readers, best, strict=True):
        print(
            f"  {name:18} {wall:6.2f} s ({wall / best[0, 0]:4.1f}x)"
            f"   CPU {cpu:6.2f} s ({cpu / best[0, 1]:4.1f}x)"
        )


def measure_parquet(folder: Path) -> str:
    wall, _ = seconds(partial(read_dataset, folder / "events.parquet", folder / "items.parquet"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return (
        f"{wall:.1f} s, peak memory {peak * (1 if sys.platform == 'darwin' else 1024) / 1e9:.2f} GB"
    )


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # A child starts from its parent's peak memory, so the parent stays small until then.
        in_new_process(write_files, folder, arguments.events)
        print(f"{arguments.events:,} simulated events; best of {arguments.repeats}")
        items = arguments.events // EVENTS_PER_ITEM
        print(f"Parquet, with {items:,} items and their {EMBEDDING_WIDTH}-wide embeddings")
        print(f"  {in_new_process(measure_parquet, folder)}")
        print("CSV with integer IDs and Unix seconds")
        compare(folder / "numeric.csv", arguments.repeats)
        print("CSV with text IDs and ISO 8601 times")
        compare(folder / "textual.csv", arguments.repeats)


if __name__ == "__main__":
    main()
