"""Users' histories, merges and erasures in SQLite, within one transaction."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from sqlite3 import Connection
from typing import Any, NamedTuple

from tigon_models.kinds import Kind
from tigon_service.events.event import Event, StoredHistory
from tigon_service.events.stores.appending import Planned, context_json, user_hashes, user_of
from tigon_service.events.stores.base import NEWEST_EVENTS
from tigon_service.events.stores.merges import Link, account_at, user_digest
from tigon_service.events.stores.participants import membership
from tigon_service.events.stores.sqlite_names import Names
from tigon_service.events.stores.sqlite_participants import SqliteParticipants
from tigon_service.events.stores.sqlite_tallies import forget_user
from tigon_service.events.stores.sqlite_user_lists import SqliteUserLists

Owner = int | str  # a user's number, or a guest's owner as `plan` names it


class Row(NamedTuple):
    """Of the table `events`."""

    owner: Owner
    timestamp: int
    sequence: int
    item_id: str
    folded_type: str
    event_type: str | None
    quantity: float | None
    value: float | None
    order_id: str | None
    recommendation_id: str | None
    received_at: int
    event_id: str | None
    rating: float | None
    context: str | None
    copy: int | None
    kind: int | None
    joined_id: str | None

    @classmethod
    def of(cls, owner: Owner, event: Event, planned: Planned, sequence: int, now: int) -> "Row":
        context = context_json(event).decode() if event.context else None
        return cls(
            owner, event.timestamp, sequence, event.item_id, event.folded_type,
            *event[3:8], event.received_at or now, event.event_id, event.rating, context,
            planned.copy, planned.kind, event.joined_id,
        )  # fmt: skip

    @property
    def format_1_fields(self) -> Hashable:
        return self[3:5], self[6:10]

    @property
    def identity(self) -> Hashable:
        return self.format_1_fields, self.event_id, self.rating, self.context, self.copy or 0


INSERT = f"INSERT INTO events VALUES ({', '.join('?' * len(Row._fields))})"
_SAME_ID = "SELECT 1 FROM events INDEXED BY event_ids WHERE (owner, event_id, copy) = (?, ?, ?)"
_HISTORY = """
    SELECT item_id, {}, nullif(folded_type, ''), quantity, value, order_id, rating, sequence
    FROM events WHERE owner = ?1 AND received_at > ?2
"""
_NEWEST = f"{_HISTORY.format('timestamp')} ORDER BY timestamp DESC, sequence DESC LIMIT ?3"
_OLDER = f"""
    {_HISTORY.format("timestamp")} AND (timestamp, sequence) < (?3, ?4)
        AND (kind IS NULL OR kind IN ({Kind.PURCHASE:d}, {Kind.RETURN:d}, {Kind.DISLIKE:d}))
    UNION ALL {_HISTORY.format("max(timestamp)")} AND (timestamp, sequence) < (?3, ?4)
        AND kind < {Kind.PURCHASE:d} GROUP BY item_id
    ORDER BY 2, 8
"""


class SqliteUsers:
    def __init__(self, database: Connection, max_events: int, max_lists: int) -> None:
        self._execute = database.execute
        self._database = database
        self._max_events = max_events
        self.names = Names(database)
        self.shown = SqliteUserLists(database, self.names, max_lists)
        self._seconds: dict[tuple[Owner, int], set[Hashable]] = {}  # identities, by owner and time

    @cached_property
    def participants(self) -> SqliteParticipants:
        return SqliteParticipants.within(self._database, self.names)

    def with_membership(self, user_id: str, history: StoredHistory) -> StoredHistory:
        (participant,) = self.participants.get([account_id := account_at(self.links, user_id)])
        return history._replace(membership=membership(account_id, participant))

    def owner(self, planned: Planned) -> Owner:
        return (
            planned.owner
            if (user_id := user_of(planned.owner)) is None
            else self.names.add(user_id)
        )

    def history(self, user_id: str, cutoff: int) -> StoredHistory:
        owner = self.names.find(account_at(self.links, user_id))
        rows: list[Any] = self._execute(_NEWEST, (owner, cutoff, NEWEST_EVENTS)).fetchall()[::-1]
        if len(rows) == NEWEST_EVENTS:
            rows[:0] = self._execute(_OLDER, (owner, cutoff, rows[0][1], rows[0][-1]))
        if not rows:
            return StoredHistory()
        *columns, _ = zip(*rows, strict=True)
        return StoredHistory.of(*columns)

    def insert(self, row: Row) -> bool:
        """Store an event unless it is a resend, and return whether it was new."""
        if (known := self._seconds.get(row[:2])) is None:
            known = self._seconds[row[:2]] = set()
            same_second = "SELECT * FROM events WHERE owner = ? AND timestamp = ?"
            for other in map(Row._make, self._execute(same_second, row[:2])):
                known.add(other.identity)
                if other.copy is None:  # it can't differ in fields that it wasn't stored with
                    known.add(other.format_1_fields)
        if row.identity in known or (
            (row.event_id or not row.copy) and row.format_1_fields in known
        ):
            return False
        if row.event_id and self._execute(_SAME_ID, (row.owner, row.event_id, row.copy)).fetchone():
            return False
        known.add(row.identity)
        self._execute(INSERT, row)
        return True

    def grow(self, owner: Owner, added: int, received_at: int) -> list[int]:
        """Note new events, and drop the oldest past the limit. Return those ones' times."""
        self._execute(
            "INSERT INTO owners VALUES (?, ?, ?) ON CONFLICT (owner) DO UPDATE SET "
            "events = events + excluded.events, "
            "first_received = min(first_received, excluded.first_received)",
            (owner, added, received_at),
        )
        (count,) = self._execute("SELECT events FROM owners WHERE owner = ?", (owner,)).fetchone()
        if count <= self._max_events:
            return []
        oldest = self._execute(
            "SELECT owner, timestamp, sequence FROM events WHERE owner = ? "
            "ORDER BY timestamp, sequence LIMIT ?",
            (owner, count - self._max_events),
        ).fetchall()
        self._database.executemany(
            "DELETE FROM events WHERE owner = ? AND timestamp = ? AND sequence = ?", oldest
        )
        self._execute("UPDATE owners SET events = ? WHERE owner = ?", (self._max_events, owner))
        return [timestamp for _, timestamp, _ in oldest]

    def recount(self, owner: Owner) -> None:
        self._execute("DELETE FROM owners WHERE owner = ?", (owner,))
        self._execute(
            "INSERT INTO owners SELECT owner, count(*), min(received_at) FROM events "
            "WHERE owner = ? GROUP BY owner",
            (owner,),
        )
        if isinstance(owner, int):
            self.names.clear_if_unused(owner)

    def erased_until(self, user_id: str) -> int:
        statement = "SELECT erased_at FROM erasures WHERE digest = ?"
        return int((self._execute(statement, [user_digest(user_id)]).fetchone() or [-1])[0])

    def add_erasures(self, erasures: Mapping[str, int]) -> None:
        self._database.executemany(
            "INSERT INTO erasures VALUES (?, ?) "
            "ON CONFLICT (digest) DO UPDATE SET erased_at = max(erased_at, excluded.erased_at)",
            erasures.items(),
        )

    def links(self, user_id: str) -> Sequence[Link]:
        statement = "SELECT account, merged_at, after FROM merges WHERE visitor = ? ORDER BY place"
        rows = self._execute(statement, [self.names.find(user_id)]).fetchall()
        return [Link(self.names.name(account), *times) for account, *times in rows]

    def set_links(self, user_id: str, links: Sequence[Link]) -> None:
        named = [self.names.find(link.account_id) for link in self.links(user_id)]
        visitor = self.names.add(user_id)
        self._execute("DELETE FROM merges WHERE visitor = ?", [visitor])
        for place, (account_id, *times) in enumerate(links):
            row = (visitor, place, self.names.add(account_id), *times)
            self._execute("INSERT INTO merges VALUES (?, ?, ?, ?, ?)", row)
        for number in {visitor, *named}:
            self.names.clear_if_unused(number)

    def visitors(self, account_id: str) -> list[str]:
        statement = "SELECT DISTINCT visitor FROM merges WHERE account = ?"
        rows = self._execute(statement, [self.names.find(account_id)]).fetchall()
        return [self.names.name(visitor) for (visitor,) in rows]

    def last_time(self, user_id: str) -> int:
        statement = "SELECT coalesce(max(timestamp), -1) FROM events WHERE owner = ?"
        return int(self._execute(statement, [self.names.find(user_id)]).fetchone()[0])

    def move(self, visitor_id: str, account_id: str) -> tuple[int, int]:
        """The link between the two has given each a number."""
        visitor, owner = self.names.find(visitor_id), self.names.find(account_id)
        found = self._execute("SELECT * FROM events WHERE owner = ?", (visitor,)).fetchall()
        moved = [row for _, *cells in found if self.insert(row := Row(owner, *cells))]
        self._database.executemany(
            "DELETE FROM events WHERE owner = ? AND timestamp = ? AND sequence = ?",
            [(visitor, row.timestamp, row.sequence) for row in moved],
        )
        self.remove(visitor_id)  # what the account had already
        if not moved:
            return 0, 0
        return len(moved), len(self.grow(owner, len(moved), min(row.received_at for row in moved)))

    def user_ids(self) -> list[str]:
        owners = "SELECT owner FROM owners UNION SELECT owner FROM participants"
        names = self._execute(f"SELECT name FROM ({owners}) JOIN users ON number = owner")
        return [name.decode() for (name,) in names]

    def remove(self, user_id: str, item_id: str | None = None, until: int | None = None) -> int:
        chosen = """FROM events WHERE owner = ?1 AND (?2 IS NULL OR item_id = ?2)
            AND (?3 IS NULL OR timestamp <= ?3)"""
        names = self.names.find(user_id), item_id, until
        self._execute(
            f"UPDATE stream SET entry = NULL WHERE sequence IN (SELECT sequence {chosen})", names
        )
        removed = self._execute(f"DELETE {chosen}", names).rowcount
        self.recount(names[0])
        return removed

    def note_erasure(self, user_id: str, until: int) -> None:
        forget_user(self._database, user_hashes(user_id)[1])
        self.add_erasures({user_digest(user_id): until})
