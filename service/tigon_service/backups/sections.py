"""What a backup holds beside the items. To add to it, list another `Section` in `SECTIONS`."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, TypeAdapter

from tigon_models.bundle.manifest import EventScheme
from tigon_service.backups.file import Backup, Block, read_backup
from tigon_service.backups.results import Table, read_tables, restore_tables
from tigon_service.events.event import Event
from tigon_service.events.showing import Showing
from tigon_service.events.stores.appending import user_hashes
from tigon_service.events.stores.base import EventStore, user_digest
from tigon_service.events.stores.merges import Link
from tigon_service.events.stores.participants import Participant, enrol
from tigon_service.events.stores.shown import Added, Write, add_durably
from tigon_service.events.stores.tallies import Exposure, TallyBatch
from tigon_service.placements.placement import Placement
from tigon_service.placements.store import Placements

_ROWS_A_LINE = 1_000


@dataclass
class Source:
    """The store that is backed up."""

    store: EventStore
    store_id: str
    placements: Placements


@dataclass
class Target(Source):
    """The store that a backup is restored into."""

    scheme: EventScheme
    erased_hashes: set[int] = field(default_factory=set)  # as experiments' samples name users

    @cached_property
    def erasures(self) -> dict[str, int]:
        return self.store.erasures()


class Section(NamedTuple):
    row_type: Any
    read: Callable[[Source], Iterable[Any]]
    restore: Callable[[Target, Sequence[Any]], int | None]  # safe to repeat; how many were new
    rows_a_line: int = _ROWS_A_LINE


def _read_events(source: Source) -> Iterator[dict[str, Any]]:
    for block in source.store.scan():
        for event in block:
            fields = event._asdict().items()
            yield {
                name: value for name, value in fields if value != Event._field_defaults.get(name)
            }


def _restore_events(target: Target, events: Sequence[Event]) -> int:
    """The store leaves erased users' events out by itself."""
    for user_id, timestamp in ((each.user_id, each.timestamp) for each in events):
        if (
            user_id
            and target.erasures
            and timestamp <= target.erasures.get(user_digest(user_id), -1)
        ):
            target.erased_hashes.add(user_hashes(user_id)[1])
    return sum(target.store.append(events, target.scheme.ties, None, target.scheme.kinds))


def _restore_lists(target: Target, showings: Sequence[Showing]) -> int:
    """The store leaves erased users' lists out by itself."""
    writes = [Write(showing.user_id, showing) for showing in showings]
    return add_durably(target.store.shown, writes).count(Added.NEW)


def _read_exposures(source: Source) -> Iterator[tuple[str, int, int, int]]:
    for experiment in source.store.tallies.experiments():
        level = source.store.tallies.sample(experiment).level
        yield from ((*each, level) for each in source.store.tallies.exposures(experiment))


def _restore_exposures(target: Target, rows: Sequence[tuple[str, int, int, int]]) -> None:
    exposures = [Exposure(*row[:3]) for row in rows if row[2] not in target.erased_hashes]
    levels = {experiment: level for experiment, *_, level in rows}
    target.store.tallies.add(
        TallyBatch(f"restore-{secrets.token_hex(8)}", 1, (), exposures, levels)
    )


# In the order of writing and of restoring. Erasures are read first, so that one made during the
# export is newer than the backup.
SECTIONS = {
    "erasures": Section(
        tuple[str, int],
        lambda source: source.store.erasures().items(),
        lambda target, rows: target.store.add_erasures(dict(rows)),
        rows_a_line=100_000,  # each line takes a pass over the store's users
    ),
    "merges": Section(
        tuple[str, list[Link]],
        lambda source: source.store.merges().items(),
        lambda target, rows: target.store.add_merges(dict(rows)),
    ),
    "placements": Section(
        Annotated[list[Placement], Field(min_length=1)],
        lambda source: source.placements.histories(),
        lambda target, rows: target.placements.restore(rows),
        rows_a_line=1,
    ),
    "events": Section(Event, _read_events, _restore_events),
    "shown": Section(
        Showing,
        lambda source: (each._asdict() for block in source.store.shown.scan() for each in block),
        _restore_lists,
    ),
    "results": Section(
        Table,
        lambda source: read_tables(source.store.tallies, source.store_id),
        lambda target, rows: restore_tables(target.store.tallies, target.store_id, rows),
        rows_a_line=1,
    ),
    "exposures": Section(tuple[str, int, int, int], _read_exposures, _restore_exposures),
    # They bring their sums with them, so those are not among the results.
    "participants": Section(
        tuple[str, Participant],
        lambda source: source.store.participants.scan(),
        lambda target, rows: enrol(target.store.participants, dict(rows)),
    ),
}


def read_blocks(source: Source) -> Iterator[Block]:
    for name, section in SECTIONS.items():
        rows = iter(section.read(source))
        while block := list(islice(rows, section.rows_a_line)):
            yield name, block


def open_backup(path: Path) -> Backup:
    row_types = {name: TypeAdapter(list[each.row_type]) for name, each in SECTIONS.items()}  # type: ignore[name-defined]
    return read_backup(path, row_types)


def restore_sections(backup: Backup, target: Target) -> Counter[str]:
    """Return how many rows were new, for the sections that can tell."""
    new = Counter[str]()
    for name, rows in backup.blocks():
        new[name] += SECTIONS[name].restore(target, rows) or 0
    return new
