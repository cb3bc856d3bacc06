"""Large simulated logs with given embeddings: items on shelves, shelves in departments."""

from pathlib import Path

import numpy as np
import polars as pl

from tigon_models.arrays import Floats, Ints, unit_rows

WIDTH = 64
SHELF, DEPARTMENT = 50, 2000  # items in each
EVENTS_PER_USER = 10
FIRST_SECOND = 1_700_000_000


def simulate_embeddings(items: Ints, catalogue_size: int, seed: int) -> Floats:
    """Place items near their shelves, which are the same for every seed."""
    fixed = np.random.default_rng(0)
    departments = fixed.standard_normal((catalogue_size // DEPARTMENT + 1, WIDTH), np.float32)
    shelves = fixed.standard_normal((catalogue_size // SHELF + 1, WIDTH), np.float32)
    vectors = 0.5 * np.random.default_rng(seed).standard_normal((len(items), WIDTH), np.float32)
    vectors += departments[items // DEPARTMENT]
    vectors += 0.7 * shelves[items // SHELF]
    return unit_rows(vectors)


def write_simulated(folder: Path, item_count: int, event_count: int) -> None:
    """Write events.parquet and items.parquet. Every item has an event."""
    rng = np.random.default_rng(1)
    users = event_count // EVENTS_PER_USER
    items = np.empty((users, EVENTS_PER_USER), dtype=np.int64)
    items[:, 0] = np.arange(users) % item_count
    for step in range(1, EVENTS_PER_USER):
        # Mostly the same shelf, often the same department, sometimes anywhere.
        reach = rng.choice([SHELF, DEPARTMENT, item_count], users, p=[0.6, 0.3, 0.1])
        shelf = (items[:, step - 1] // reach * reach + rng.integers(reach)) // SHELF * SHELF
        items[:, step] = (shelf + (SHELF * rng.random(users) ** 2).astype(np.int64)) % item_count
    gaps = np.exp(rng.uniform(3, 15, items.shape)).astype(np.int64).cumsum(axis=1)
    times = FIRST_SECOND + rng.integers(10**7, size=(users, 1)) + gaps
    folder.mkdir(parents=True, exist_ok=True)
    log = {
        "user_id": np.repeat(np.arange(users), EVENTS_PER_USER),
        "item_id": items.ravel(),
        "timestamp": times.ravel(),
    }
    pl.DataFrame(log).write_parquet(folder / "events.parquet")
    rows = np.arange(item_count)
    catalogue = pl.DataFrame(
        {
            "item_id": rows,
            "category": rows // DEPARTMENT,
            "price": rng.integers(1, 200, item_count),
            "embedding": simulate_embeddings(rows, item_count, seed=2),
        }
    )
    named = catalogue.with_columns(category=pl.format("department {}", "category"))
    named.write_parquet(folder / "items.parquet")
