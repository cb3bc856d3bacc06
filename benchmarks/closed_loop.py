"""Simulated users click on Tigon's own lists for a month, with the lists recorded and without.

A user likes two topics, and has a private opinion of each item. Items differ in a quality that
their text doesn't show. A click needs a look, which is rarer down the list. Nobody tires of an
item, so a list that stays the same is not punished for that.
"""

import argparse
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.runs import print_table
from tests.support.planted import (
    START,
    count_events,
    event_frame,
    listed,
    open_ranker,
    registered,
    store,
    train_tiny,
)
from tigon_models.counts.events import CountedList, person_tag
from tigon_models.query import Query
from tigon_models.shown import ShownList, encode_lists
from tigon_models.timestamps import DAY, MINUTE

USERS, TOPICS, ITEMS, NEW_A_DAY, PAST_DAYS, K = 500, 12, 600, 5, 30, 10
VISITS, BROWSES = 0.5, 0.25  # a user's chance each day of a list, and of finding an item unaided
LOOKS = 1 / np.sqrt(np.arange(1, K + 1))
SETTINGS = {"ranking.examples": 3000, "ranking.gate_visits": 200, "ranking.exclude_seen": True}


class World:
    def __init__(self, days: int, seed: int) -> None:
        self.seed, rng, size = seed, np.random.default_rng(seed), ITEMS + NEW_A_DAY * days
        topics = rng.integers(TOPICS, size=size)
        likes = rng.random((USERS, TOPICS)).argsort(axis=1) < 2
        odds = 2.5 * likes[:, topics] + rng.normal(0, 0.8, size) + rng.normal(0, 1.2, (USERS, size))
        self.appeal = 1 / (1 + np.exp(5 - odds))  # the chance of a click, given a look
        self.items = pl.DataFrame(
            {
                "item_id": [str(item) for item in range(size)],
                "title": [f"topic{topic} style{rng.integers(20)}" for topic in topics],
            }
        )

    def stock(self, day: int) -> int:
        return ITEMS + NEW_A_DAY * max(day + 1, 0)

    def day(self, day: int) -> list[tuple[int, int, bool, np.ndarray]]:
        """Return each user's time, whether they come for a list or browse, and their luck."""
        rng = np.random.default_rng([self.seed, day + PAST_DAYS])
        times, wishes = rng.integers(DAY - 30 * MINUTE, size=USERS), rng.random(USERS)
        luck = rng.random((USERS, K))
        return [
            (user, START + day * DAY + int(times[user]), wishes[user] >= BROWSES, luck[user])
            for user in times.argsort().tolist()
            if wishes[user] < BROWSES + VISITS * (day >= 0)
        ]

    def browse(self, user: int, day: int, had: list[str], luck: float) -> str:
        chances = self.appeal[user, : self.stock(day)].copy()
        chances[list(map(int, had))] = 0
        return str(chances.cumsum().searchsorted(luck * chances.sum()))


def run(world: World, past: list, out: Path, days: int, *, records: bool, every: int) -> list:
    """Return the clicks, those on new items, the distinct items shown, and the updates served."""
    events, lists, shown, clicks, updates = list(past), [], set(), [], 0
    histories, own_lists = defaultdict(lambda: ([], [])), defaultdict(list)
    for user_id, item_id, time in past:
        histories[user_id][0].append(item_id)
        histories[user_id][1].append(time)
    ranker = open_ranker(out)
    for day in range(days):
        items = world.items[: world.stock(day)]
        new = (row for row in items.iter_rows() if not ranker.catalogue.has_met(row[0]))
        store(ranker, *(registered(item_id, {"title": title}) for item_id, title in new))
        for user, now, wants_list, luck in world.day(day):
            item_ids, times = histories[user_id := f"u{user}"]
            if wants_list:
                recent = encode_lists(own_lists[user_id][-20:])
                query = Query(item_ids=item_ids, timestamps=times, now=now, shown_lists=recent)
                shown.update(page := listed(ranker.recommend(query)))
                chances = LOOKS * world.appeal[user, list(map(int, page))]
                clicks += (chosen := [page[at] for at in np.flatnonzero(luck < chances)])
                if records:
                    own_lists[user_id].append(ShownList(now, page))
                    ranker.count_shown([CountedList(person_tag(user_id), now, page)])
                    lists.append((user_id, now, page))
            else:
                chosen = [world.browse(user, day, item_ids, luck[0])]
            for wait, item_id in enumerate(chosen, 1):
                time, last = now + wait * MINUTE, item_ids[-1] if item_ids else None
                count_events(ranker, item_id, [time], people=person_tag(user_id), after=last)
                events.append((user_id, item_id, time))
                item_ids.append(item_id)
                times.append(time)
        if (day + 1) % every == 0 and day < days - 1:
            frame = pl.DataFrame(lists, ["user_id", "timestamp", "shown"], orient="row")
            options = {"update": True, "keep": 2, "shown": frame if lists else None}
            if train_tiny(event_frame(events), items, out, SETTINGS, **options).activated:
                ranker, updates = open_ranker(out), updates + 1
    return [len(clicks), sum(int(item) >= ITEMS for item in clicks), len(shown), updates]


def train_start(world: World, out: Path) -> list:
    """Train on what users found unaided before the loop starts, and return those events."""
    past, had = [], defaultdict(list)
    for day in range(-PAST_DAYS, 0):
        for user, time, _, luck in world.day(day):
            had[user].append(world.browse(user, day, had[user], luck[0]))
            past.append((f"u{user}", had[user][-1], time))
    if not (out / "current.json").exists():
        train_tiny(event_frame(past), world.items[:ITEMS], out, SETTINGS)
    return past


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--every", type=int, default=1, help="days between updates")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    world, start = World(options.days, options.seed), options.work / f"start-{options.seed}"
    past, rows = train_start(world, start), []
    for name, records in (("recorded", True), ("not recorded", False)):
        shutil.rmtree(out := options.work / name, ignore_errors=True)
        shutil.copytree(start, out)
        figures = run(world, past, out, options.days, records=records, every=options.every)
        rows.append([name, *(f"{each:,}" for each in figures)])
        print(*rows[-1], flush=True)
    print_table(["Lists", "Clicks", "On new items", "Items shown", "Updates served"], rows)


if __name__ == "__main__":
    main()
