"""Regenerates the table of `/together` against pair counts, on the baskets after a time split."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.runs import print_table, train_once
from benchmarks.traffic import times
from tigon_models.arrays import Ints
from tigon_models.query import Selection
from tigon_models.ranker import Ranker
from tigon_models.timestamps import DAY
from tigon_offline.data.baskets import Baskets, find_baskets
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.evaluation.evaluation_set import K
from tigon_offline.evaluation.intervals import Values
from tigon_offline.evaluation.replay.scores import EMPTY, NDCG, accuracy, ratio
from tigon_offline.evaluation.replay.visits import Visits
from tigon_offline.evaluation.replay.walk import walk

CART_SIZES = (1, 3)
HALF_LIVES = {"": np.inf, ", half-life 90 days": 90 * DAY, ", half-life 20 days": 20 * DAY}
# Each takes the pairs' counts, and the baskets of the cart's item and of the candidate.
MEASURES: dict[str, Callable[[Values, Values, Values], Values]] = {
    "count": lambda both, _, __: both,
    "confidence": lambda both, own, _: both / own,
    "cosine": lambda both, own, other: both / np.sqrt(own * other),
    "Jaccard": lambda both, own, other: both / (own + other - both),
    "lift": lambda both, own, other: both / (own * (other + 20)),
}


def pair_counts(baskets: Baskets, until: int, carts: list[Ints]) -> dict[str, Ints]:
    """Return each baseline's lists: [carts, K]."""
    known = baskets.timestamps <= until
    lines, lists = baskets.lines[np.flatnonzero(known)].astype(np.float64), {}
    for decay, half_life in HALF_LIVES.items():
        ages = (until - baskets.timestamps[known]) / half_life
        weighted = sparse.diags_array(np.exp2(-ages)) @ lines
        pairs, totals = (lines.T @ weighted).tocsr(), weighted.sum(axis=0) + 1e-9
        for name, measure in MEASURES.items():
            found = []
            for cart in carts:
                scores = measure(pairs[cart].toarray(), totals[cart, None], totals).sum(axis=0)
                scores += 1e-12 * totals
                scores[cart] = -1
                best = scores.argpartition(-K)[-K:]
                found.append(best[(-scores[best]).argsort()])
            lists[name + decay] = np.array(found)
    return lists


def compare(ranker: Ranker, dataset: Dataset, most: int, *, live: bool) -> list[list[str]]:
    """The baselines' counts end where the model's training did."""
    visits, rng = Visits(dataset), np.random.default_rng(0)
    baskets = find_baskets(dataset.log, len(visits.item_ids), soon=0)
    until = ranker.bundle.manifest.trained_on["last_timestamp"]
    asked = []
    for size in CART_SIZES:
        later = np.flatnonzero((baskets.timestamps > until) & (baskets.sizes > size))
        for basket in rng.permutation(later)[:most].tolist():
            asked.append((basket, *np.split(rng.permutation(baskets.items(basket)), [size])))
    asked.sort(key=lambda each: each[0])
    numbers, carts, targets = map(list, zip(*asked, strict=True))

    places, own = {item_id: place for place, item_id in enumerate(visits.item_ids)}, []
    for run in walk(ranker, visits, baskets.timestamps[numbers], since=until, live=live):
        for cart in carts[run]:
            answer = ranker.together([visits.item_ids[each] for each in cart], Selection(k=K))
            own.append(([places[item.item_id] for item in answer.items] + [EMPTY] * K)[:K])
    model = accuracy(np.array(own), targets)[NDCG]
    baselines = {
        name: accuracy(lists, targets)[NDCG]
        for name, lists in pair_counts(baskets, until, carts).items()
    }
    rows = []
    for size in CART_SIZES:
        kept = np.array([len(cart) == size for cart in carts])
        plain = max(MEASURES, key=lambda name: baselines[name][kept].mean())
        best = max(baselines, key=lambda name: baselines[name][kept].mean())
        row = [
            "live" if live else "frozen",
            str(size),
            f"{kept.sum():,}",
            f"{model[kept].mean():.3f}",
        ]
        for name in (plain, best):
            found = ratio(model[kept], baselines[name][kept], np.array(numbers)[kept])
            row += [f"{baselines[name][kept].mean():.3f} ({name})", times(found)]
        rows.append(row)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with the logs")
    parser.add_argument("work", type=Path, help="where models are kept, and reused by a later run")
    parser.add_argument("--logs", nargs="+", default=["online-retail"], help="folders in DATA")
    parser.add_argument("--baskets", type=int, default=2000)
    options = parser.parse_args()
    rows = []
    for log in options.logs:
        run = train_once(
            options.data / log, options.work / f"{log}-replay", "--split=time", threads=1
        )
        dataset, _ = read_dataset(run.events, run.items)
        for live in (False, True):
            rows += [[log, *r] for r in compare(run.ranker(), dataset, options.baskets, live=live)]
    header = ["NDCG@10", "Tigon's counts", "cart", "baskets", "Tigon"]
    print_table([*header, "best pair count", "ratio", "with decay", "ratio"], rows)


if __name__ == "__main__":
    main()
