"""Results in a backup. They are sums, so a restore must know what the store has of them already.

Each sum is kept apart by the store that counted it, as in a grow-only counter. Beside a table,
`restored:TABLE` says how much of it came from which other store, and the rest is the store's own.
A restore adds what a backup has more of from each. So it can be repeated, or follow an older
backup's, and what the store has counted meanwhile stays.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tigon_service.events.stores.tallies import Increment, Tallies, TallyBatch
from tigon_service.results.placements import MAX_DAYS
from tigon_service.results.tables import (
    EXPERIMENTS_TABLE,
    day_table,
    experiment_table,
    today,
    versions_table,
)

Sums = dict[str, float]


class Table(NamedTuple):
    name: str
    by_store: dict[str, Sums]


def read_tables(tallies: Tallies, store_id: str) -> Iterator[Table]:
    names = [day_table(day) for day in range(today() - MAX_DAYS, today() + 2)]
    names.append(EXPERIMENTS_TABLE)
    for experiment in sorted({*tallies.experiments(), *tallies.read([EXPERIMENTS_TABLE])[0]}):
        names += [experiment_table(experiment), versions_table(experiment)]
    for name, sums in zip(names, tallies.read(names), strict=True):
        if sums:
            yield Table(name, _by_store(sums, tallies.read([_restored(name)])[0], store_id))


def restore_tables(tallies: Tallies, store_id: str, tables: Sequence[Table]) -> None:
    for name, by_store in tables:
        total, restored = tallies.read([name, _restored(name)])
        held, increments = _by_store(total, restored, store_id), []
        for source, sums in by_store.items():
            for field, amount in _lacking(held.get(source, {}), sums):
                increments.append(Increment(name, field, amount))
                if source != store_id:
                    increments.append(Increment(_restored(name), f"{source}\t{field}", amount))
        if increments:  # in one write, so that a broken restore can be run again
            tallies.add(TallyBatch(f"restore-{secrets.token_hex(8)}", 1, increments, ()))


def _restored(table: str) -> str:
    return f"restored:{table}"


def _by_store(sums: Sums, restored: Sums, store_id: str) -> dict[str, Sums]:
    own, others = dict(sums), defaultdict[str, Sums](dict)
    for key, amount in restored.items():
        source, _, field = key.partition("\t")
        others[source][field] = amount
        own[field] = own.get(field, 0) - amount
    return {**others, store_id: {field: amount for field, amount in own.items() if amount}}


def _lacking(held: Mapping[str, float], backed_up: Sums) -> Iterator[tuple[str, float]]:
    """Counts only rise. A value can fall, so it follows the counts of the events that move it."""

    def gain(field: str) -> float:
        return backed_up.get(field, 0) - held.get(field, 0)

    for field in backed_up.keys() | held.keys():
        row, _, measure = field.rpartition("\t")
        movers = [f"{row}\tpurchases", f"{row}\tother_events"] if measure == "value" else [field]
        if gain(field) and any(gain(each) > 0 for each in movers):
            yield field, gain(field)
