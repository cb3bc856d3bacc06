"""Measures what an experiment's users cost a store: room, CPU time, and the report's time."""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.runs import print_table
from tigon_models.bundle.experiment import Experiment
from tigon_models.kinds import EventKinds
from tigon_service.events.event import Event, StoredHistory
from tigon_service.events.stores.participants import AT_ONCE, SUMS, enrol, outcomes_table
from tigon_service.events.stores.sqlite import SqliteEventStore
from tigon_service.results.outcomes import joining, settle
from tigon_service.results.report import LIFT, build_report, cells_of
from tigon_service.results.tables import MEASURES
from tigon_service.settings import Settings

EVENTS = 10  # of each simulated user


def measure(users: int, path: Path) -> list[str]:
    kinds, now = EventKinds(), int(time.time())
    test = Experiment(id="0" * 8, control="a", variant="b", share=0.5, started_at=now)
    user_ids = [f"user-{number:012}" for number in range(users)]
    settings = Settings(model_dir=path.parent)
    with closing(SqliteEventStore(path, settings)) as store:
        for start in range(0, users, AT_ONCE):
            events = [
                Event(f"item-{n}", now + n, user_id, value=None if n else 20.0 + place)
                for place, user_id in enumerate(user_ids[start : start + AT_ONCE])
                for n in range(EVENTS)
            ]
            store.add_log(events, "basket", kinds)
    size, began = path.stat().st_size, time.process_time()
    with closing(SqliteEventStore(path, settings)) as store:
        joined = {
            it: joining(test, test.in_variant(it) * 1, now, StoredHistory(), kinds)
            for it in user_ids
        }
        enrol(store.participants, joined)
        enrolled = time.process_time()
        settle(store, test, kinds, 3600)
        settled = time.process_time()
        (table,) = store.tallies.read([outcomes_table(test.id)])
        report = build_report(test, cells_of(table, SUMS), cells_of({}, MEASURES), LIFT)
        reported = time.process_time()
    assert sum(arm["outcomes"]["orders"] for arm in report["arms"]) == users
    return [
        f"{users:,}",
        f"{(path.stat().st_size - size) / users:.0f}",
        f"{(enrolled - began) / users * 1e6:.0f}",
        f"{(settled - enrolled) / users * 1e6:.0f}",
        f"{(reported - settled) * 1e3:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, nargs="+", default=[4_000, 20_000])
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(each, Path(folder) / f"{each}") for each in parser.parse_args().users]
    print_table(["Users", "Bytes a user", "Joining, µs", "An update, µs", "The report, ms"], rows)


if __name__ == "__main__":
    main()
