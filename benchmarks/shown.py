"""Shown lists and context on real logs.

DATA holds the folders `ebnerd` and `trivago`, each with events.csv.gz and shown.csv.gz.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import polars as pl

import tigon
from benchmarks.runs import print_table
from tests.support.planted import listed, open_ranker
from tigon_models.query import Query
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.evaluation.replay.scores import NDCG, accuracy, as_tables
from tigon_offline.evaluation.replay.visits import Visits
from tigon_offline.evaluation.replay.walk import walk

CUTS = {"ebnerd": 1684825200, "trivago": 1541695000}  # models are trained on earlier events
CONTEXT = {"ebnerd": [], "trivago": ["country", "city", "device"]}


def trained(data: Path, work: Path) -> Path:
    if not ((out := work / data.name) / "current.json").exists():
        events = pl.read_csv(data / "events.csv.gz").filter(pl.col("timestamp") < CUTS[data.name])
        settings = {"input.context_columns": CONTEXT[data.name]}
        tigon.train(
            events, shown=data / "shown.csv.gz", out=out, settings=settings, store_users=False
        )
    return out


def shown_lists(data: Path, model: Path) -> None:
    scores = tigon.evaluate(
        model,
        data / "events.csv.gz",
        shown=data / "shown.csv.gz",
        input_settings={"context_columns": CONTEXT[data.name]},
        quiet=True,
    ).shown
    rows = [[name, *(f"{e.value:.3f}" for e in it.values())] for name, it in scores.systems.items()]
    print_table([f"{data.name}, {scores.lists:,} lists", "MRR", "NDCG"], rows)
    print(scores.verdict, end="\n\n")


def first_visits(data: Path, model: Path) -> None:
    """Each later user's first event, from the context alone, against live counts by city."""
    options = InputOptions(context_columns=CONTEXT[data.name])
    visits, ranker = (
        Visits(read_dataset(data / "events.csv.gz", None, options)[0]),
        open_ranker(model),
    )
    log, since = visits.dataset.log, ranker.bundle.manifest.trained_on["last_timestamp"]
    stream = log.timestamps.argsort(kind="stable")
    firsts = stream[~log.has_history[stream] & (log.timestamps[stream] > since)]
    rows = {item_id: row for row, item_id in enumerate(visits.item_ids)}
    counts, met, users, counted, lists = defaultdict(Counter), set(), log.users, 0, []
    for run in walk(ranker, visits, log.timestamps[firsts], since=since, live=True):
        stop = int(log.timestamps[stream].searchsorted(log.timestamps[firsts[run.start]]))
        for event in stream[counted:stop].tolist():
            item, city = int(log.items[event]), log.context_of(event)["city"]
            is_new = (pair := (users[event], item)) not in met
            met.add(pair)
            counts["events", city][item] += 1
            counts["people", city][item] += is_new
            counts["shop"][item] += is_new
        counted = stop
        shop = [item for item, _ in counts["shop"].most_common(10)]
        for event in firsts[run].tolist():
            context, now = log.context_of(event), int(log.timestamps[event])
            query = Query(item_ids=[], timestamps=[], now=now, context=context)
            each = {"Tigon": [rows[item_id] for item_id in listed(ranker.recommend(query))]}
            for unit in ("people", "events"):
                own = [item for item, _ in counts[unit, context["city"]].most_common(10)]
                each[f"The city's bestsellers, by {unit}"] = list(dict.fromkeys(own + shop))
            lists.append(each | {"The shop's bestsellers": shop})
    targets = log.items[firsts, None]
    table = [[n, f"{accuracy(it, targets)[NDCG].mean():.4f}"] for n, it in as_tables(lists).items()]
    print_table([f"{len(firsts):,} first visits", "NDCG@10"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=list(CUTS), default=list(CUTS))
    options = parser.parse_args()
    for data in (options.data / name for name in options.only):
        shown_lists(data, model := trained(data, options.work))
        if CONTEXT[data.name]:
            first_visits(data, model)


if __name__ == "__main__":
    main()
