"""Replays real logs over HTTP, with POST /events and `user_id`, against `tigon evaluate --replay`.

It exits with 1 if an NDCG differs by over 2%.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import httpx
import numpy as np

from benchmarks.runs import print_table, train_once
from benchmarks.sent_events import in_calls, sent_events
from benchmarks.traffic import LOGS
from tests.support.processes import TIGON, RedisServer, Service
from tests.support.shop import ok, record, register
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.files import Bundle
from tigon_offline.data.dataset import Catalogue, Dataset
from tigon_offline.data.held_out import later_targets
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.evaluation.replay.evaluate import DEFAULT_VISITS
from tigon_offline.evaluation.replay.scores import NDCG, accuracy, as_tables

TOLERANCE = 0.02
ITEMS_A_CALL = 200


def evaluated_lists(model: Path, events: Path, items: Path, visits: int, out: Path) -> list[dict]:
    """Return the lists with live counts, in time order, without their requests' histories."""
    command = [*TIGON, "evaluate", model, events, "--items", items, "--replay", "--no-baselines"]
    options = [f"--max-targets={visits}", f"--lists={out}"]
    subprocess.run([*command, *options], check=True, stdout=sys.stderr)
    lines = []
    with out.open() as file:
        for line in map(json.loads, file):
            del line["request"]["history"]
            lines.append(line)
    return [line for line in lines if line["counts"] == "live"]


def as_items(catalogue: Catalogue) -> Iterator[dict]:
    for row, attributes in enumerate(catalogue.iter_attributes()):
        given = (
            {}
            if catalogue.embeddings is None
            else {"embedding": catalogue.embeddings[row].tolist()}
        )
        yield attributes | given | {"item_id": catalogue.item_ids[row]}


def served_lists(
    client: httpx.Client, dataset: Dataset, bundle: Bundle, lines: list[dict]
) -> Iterator[list[str]]:
    """Before each request, send what is strictly earlier, and register its new items."""
    log, catalogue = dataset.log, dataset.catalogue
    # The other users' events are all in the model's counts, and in nobody's request.
    returning = log.timestamps[log.offsets[1:] - 1] > bundle.manifest.trained_on["last_timestamp"]
    events = np.flatnonzero(returning[log.users])
    events = events[log.timestamps[events].argsort(kind="stable")]
    times = log.timestamps[events]

    first_times = np.full(len(catalogue), np.iinfo(np.int64).max)
    np.minimum.at(first_times, log.items, log.timestamps)
    missing = np.flatnonzero(~catalogue.item_ids.is_in(bundle.document("item_ids")).to_numpy())
    missing = missing[first_times[missing].argsort(kind="stable")]
    first_times = first_times[missing]

    sent = registered = 0
    for line in lines:
        now = line["request"]["now"]
        due, new = int(times.searchsorted(now)), int(first_times.searchsorted(now))
        for call in in_calls(first_times, registered, new, ITEMS_A_CALL):
            register(client, *as_items(catalogue.take(missing[call])))
        for call in in_calls(times, sent, due):
            record(client, *sent_events(dataset, events[call]))
        sent, registered = due, new
        answer = ok(client.post("/recommend", json=line["request"] | {"user_id": line["user_id"]}))
        if answer["warnings"]:
            raise SystemExit(f"a list came with a warning: {answer['warnings'][0]}")
        yield [item["item_id"] for item in answer["items"]]


def compare(model: Path, data: Path, visits: int, folder: Path) -> tuple[list[list[str]], bool]:
    events, items = (next(data.glob(f"{name}.*")) for name in ("events", "items"))
    bundle = ModelDirectory(model).open()
    dataset, later = later_targets(read_dataset(events, items)[0], bundle)
    if not later.any():
        raise SystemExit(f"{model} has learned the whole log: train it with --split time")
    lines = evaluated_lists(model, events, items, visits, folder / "lists.jsonl")
    with (
        RedisServer(folder / "redis") as redis,
        Service(model, store=redis.url, history_timeout_seconds=10) as service,
    ):
        served = list(served_lists(service.client, dataset, bundle, lines))
        duplicates = service.metric("tigon_events_total", outcome="duplicate")
        print(f"{data.name}: {duplicates:,.0f} events were duplicates", file=sys.stderr)

    numbers, groups = defaultdict(count().__next__), defaultdict(list)
    for line, item_ids in zip(lines, served, strict=True):
        lists = {"evaluate": line["items"], "http": item_ids, "targets": line["targets"]}
        groups[line["group"]].append({k: [numbers[i] for i in ids] for k, ids in lists.items()})
    rows, passed = [], True
    for name, group in groups.items():
        tables, targets = as_tables(group), [np.array(each["targets"]) for each in group]
        ours, theirs = (accuracy(tables[k], targets)[NDCG].mean() for k in ("http", "evaluate"))
        passed &= abs(ours - theirs) <= TOLERANCE * theirs
        same = np.mean([each["http"] == each["evaluate"] for each in group])
        shared = np.mean([np.isin(each["http"], each["evaluate"]).mean() for each in group])
        figures = f"{ours:.4f}", f"{theirs:.4f}", f"{ours / theirs:.3f}" if theirs else ""
        rows.append([data.name, name, f"{len(group):,}", *figures, f"{same:.1%}", f"{shared:.1%}"])
    return rows, passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"a folder with {', '.join(LOGS)}")
    parser.add_argument("work", type=Path, help="where benchmarks.traffic keeps its models")
    parser.add_argument("--logs", nargs="+", default=LOGS, help="folders in DATA")
    parser.add_argument("--models", nargs="+", type=Path, help="use these, one for each log")
    parser.add_argument("--visits", type=int, default=DEFAULT_VISITS)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    models = options.models or [
        train_once(
            options.data / log, options.work / f"{log}-replay", "--split=time", threads=1
        ).directory
        for log in options.logs
    ]
    rows, passed = [], True
    for log, model in zip(options.logs, models, strict=True):
        with tempfile.TemporaryDirectory() as folder:
            more, close = compare(model, options.data / log, options.visits, Path(folder))
        rows, passed = rows + more, passed and close
    header = ["NDCG@10", "targets", "visits", "over HTTP", "`tigon evaluate`", "ratio"]
    print_table([*header, "same lists", "items in common"], rows)
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
