"""Download a benchmark, filter it, and write the two files that `tigon train` reads."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from tigon_models.errors import InputError
from tigon_offline.data.k_core import k_core
from tigon_offline.data.public.amazon import Amazon2014, Amazon2023
from tigon_offline.data.public.download import OnBytes, download
from tigon_offline.data.public.movielens import MovieLens
from tigon_offline.data.public.records import Benchmark, Event, Record
from tigon_offline.data.public.steam import Steam

BENCHMARKS: dict[str, Benchmark] = {
    "beauty": Amazon2014("Beauty"),
    "sports": Amazon2014("Sports_and_Outdoors"),
    "toys": Amazon2014("Toys_and_Games"),
    "musical-instruments-2023": Amazon2023("Musical_Instruments"),
    "video-games-2023": Amazon2023("Video_Games"),
    "industrial-2023": Amazon2023("Industrial_and_Scientific"),
    "baby-2023": Amazon2023("Baby_Products"),
    "arts-2023": Amazon2023("Arts_Crafts_and_Sewing"),
    "sports-2023": Amazon2023("Sports_and_Outdoors"),
    "toys-2023": Amazon2023("Toys_and_Games"),
    "beauty-2023": Amazon2023("Beauty_and_Personal_Care"),
    "electronics-2023": Amazon2023("Electronics"),
    "steam": Steam(user_stride=7),
    "steam-full": Steam(user_stride=1),
    "movielens-1m": MovieLens("ml-1m"),
    "movielens-20m": MovieLens("ml-20m"),
    "movielens-25m": MovieLens("ml-25m"),
    "movielens-32m": MovieLens("ml-32m"),
}


@dataclass(frozen=True)
class Fetched:
    events_path: Path
    items_path: Path
    published_events: int
    events: int
    users: int
    items: int
    undescribed_items: int  # those that the publisher's catalogue lacks
    terms: str


def fetch(
    name: str,
    out: Path,
    *,
    k: int = 5,
    base_url: str | None = None,
    force: bool = False,
    on_bytes: OnBytes = lambda name, done, total: None,
) -> Fetched:
    """Write `events.csv.gz` and `items.csv.gz` to `out`. The downloads stay in `out/raw`."""
    if name not in BENCHMARKS:
        raise InputError(f"No data set is called {name!r}: choose from {', '.join(BENCHMARKS)}.")
    benchmark = BENCHMARKS[name]
    base_url = benchmark.base_url if base_url is None else base_url.rstrip("/")
    if not base_url.startswith(("http://", "https://")):
        raise InputError(f"--base-url must start with http:// or https://, unlike {base_url!r}.")
    if k < (core := benchmark.published_core):
        raise InputError(f"{name} is published as a {core}-core: give --k-core {core} or more.")
    events_path, items_path, raw = out / "events.csv.gz", out / "items.csv.gz", out / "raw"
    for path in (events_path, items_path):
        if path.exists() and not force:
            raise InputError(f"{path} exists: give another --out, or --force to replace it.")

    try:
        raw.mkdir(parents=True, exist_ok=True)
        for file in benchmark.files:
            download(f"{base_url}/{file}", raw / Path(file).name, on_bytes)
        events, published = _filtered_log(benchmark.events(raw), k, benchmark.user_stride)
        item_ids = events["item_id"].unique(maintain_order=True).to_list()
        items, undescribed = _catalogue(benchmark.items(raw), item_ids)
        _write({items_path: items, events_path: events})
    except OSError as error:
        raise InputError(f"Can't write to {out} ({error}): give another --out.") from None
    users = events["user_id"].n_unique()
    counts = published, len(events), users, len(items), undescribed
    return Fetched(events_path, items_path, *counts, benchmark.terms)


def _filtered_log(events: Iterable[Event], k: int, user_stride: int) -> tuple[pl.DataFrame, int]:
    """Return the k-core by user and time, ties in file order, and how many events were read."""
    user_rows: dict[str, int] = {}
    item_rows: dict[str, int] = {}
    table = array("q")
    for user, item, milliseconds in events:
        table.append(user_rows.setdefault(user, len(user_rows)))
        table.append(item_rows.setdefault(str(item), len(item_rows)))
        table.append(milliseconds)
    users, items, times = np.asarray(table, dtype=np.int64).reshape(-1, 3).T

    kept = np.flatnonzero(k_core(users, items, k))
    if not len(kept):
        raise InputError(f"None of the {len(users):,} events is in a {k}-core: lower --k-core.")
    kept = kept[np.lexsort((times[kept], users[kept]))]
    _, numbers = np.unique(users[kept], return_inverse=True)
    sampled = numbers % user_stride == 0
    log = {
        "user_id": numbers[sampled] // user_stride + 1,
        "item_id": pl.Series(list(item_rows)).gather(items[kept[sampled]]),
        "timestamp": times[kept[sampled]] // 1000,
    }
    return pl.DataFrame(log), len(users)


def _catalogue(records: Iterable[Record], item_ids: list[str]) -> tuple[pl.DataFrame, int]:
    """Return a row for each of the log's items, and how many of them have no record."""
    rows: dict[str, Record] = {item_id: {"item_id": item_id} for item_id in item_ids}
    waiting = set(item_ids)
    for record in records:
        if (item_id := str(record["item_id"])) in waiting:
            waiting.remove(item_id)
            rows[item_id] = record | {"item_id": item_id}
    return pl.DataFrame(list(rows.values()), infer_schema_length=None), len(waiting)


def _write(frames: dict[Path, pl.DataFrame]) -> None:
    """Give the files their names only once all are whole."""
    parts = {path: path.with_name(f"unfinished-{path.name}") for path in frames}
    for path, part in parts.items():
        frames[path].write_csv(part, compression="gzip")
    for path, part in parts.items():
        part.replace(path)
