"""How many distinct items an idle user's home page of ten holds, once a day for a week.

    python -m benchmarks.idle_week MODEL_DIR...

The users are simulated. Each starts at a popular item, and then takes one of the five that the
model lists for them, which gives it the clear favourites that are hardest to move.
"""

import random
import sys
import tempfile
from pathlib import Path

import numpy as np

import tigon
from benchmarks.runs import print_table
from tigon_models.timestamps import DAY, MINUTE

USERS, HISTORY_LENGTHS = 10, (0, 1, 5, 20)


def distinct_items(model: Path) -> dict[bool, list[int]]:
    """Return each user's count, by whether their lists were remembered."""
    chance, counts = random.Random(0), {False: [], True: []}
    with (
        tempfile.TemporaryDirectory() as folder,
        tigon.Recommender.load(model, store=f"{folder}/store", follow=False) as recommender,
    ):
        start = recommender.ranker.model.counts.log_end
        popular = recommender.recommend([], k=200, now=start).items
        users = [(f"{length}-{n}", length) for length in HISTORY_LENGTHS for n in range(USERS)]
        for user_id, length in users:
            history, choices = [], popular
            for now in range(start - length * MINUTE, start, MINUTE):
                history.append({"item_id": chance.choice(choices).item_id, "timestamp": now})
                choices = recommender.recommend(history, k=5, now=now, exclude_seen=True).items
            recommender.record([event | {"user_id": user_id} for event in history])
        for shown, found in counts.items():
            for user_id, _ in users:
                days = range(start + DAY, start + 8 * DAY, DAY)
                lists = [recommender.recommend(user_id=user_id, now=at, shown=shown) for at in days]
                found.append(len({item.item_id for each in lists for item in each.items}))
    return counts


def main(models: list[Path]) -> None:
    rows = []
    for model in models:
        counts = distinct_items(model)
        figures = np.mean(counts[False]), np.mean(counts[True]), min(counts[True])
        rows.append([model.name, *(f"{each:.3g}" for each in figures)])
    print_table(["Model", "Mean, not remembered", "Mean", "The fewest"], rows)


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:])))
