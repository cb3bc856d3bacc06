"""Users' shown lists in SQLite, within one transaction."""

from collections.abc import Sequence
from sqlite3 import Connection

import orjson

from tigon_models.shown import RELOAD_WINDOW
from tigon_service.events.showing import (
    MICROSECONDS,
    NUMBER_END,
    TIMESTAMP_END,
    TIMESTAMP_START,
    Showing,
)
from tigon_service.events.stores.shown import RANKED_LISTS, Added, newest_lists
from tigon_service.events.stores.sqlite_names import Names

# Triggers keep the bytes, so no way of deleting can forget them.
TABLES = (
    "CREATE TABLE shown_head AS SELECT 0 AS bytes",
    "CREATE TABLE shown_stream (sequence INTEGER PRIMARY KEY AUTOINCREMENT, stamp, entry)",
    """CREATE TABLE shown (
        sequence INTEGER PRIMARY KEY, owner, stamp, fingerprint, timestamp, record
    )""",
    "CREATE INDEX shown_by_owner ON shown (owner, stamp, fingerprint, timestamp)",
    "CREATE INDEX shown_by_age ON shown (stamp)",
    """CREATE TRIGGER shown_added AFTER INSERT ON shown
        BEGIN UPDATE shown_head SET bytes = bytes + length(new.record); END""",
    """CREATE TRIGGER shown_removed AFTER DELETE ON shown
        BEGIN UPDATE shown_head SET bytes = bytes - length(old.record); END""",
)
_NEWEST_FIRST = "FROM shown WHERE owner = ? AND stamp > ? ORDER BY stamp DESC"
_REPEATED = f"""
    SELECT sequence, timestamp, stamp, record FROM shown
    WHERE owner = ? AND fingerprint = ? AND abs(timestamp - ?) < {RELOAD_WINDOW} ORDER BY stamp DESC
"""


class SqliteUserLists:
    def __init__(self, database: Connection, names: Names, max_lists: int) -> None:
        self._execute, self._names, self._max_lists = database.execute, names, max_lists

    def add(self, account_id: str, showing: Showing, now: int) -> Added:
        owner, timestamp = self._names.add(account_id), showing.timestamp
        record, entry = showing.encoded(account_id, now)
        fingerprint = int(record[NUMBER_END + 1 : TIMESTAMP_START - 1])
        if first := self._execute(_REPEATED, (owner, fingerprint, timestamp)).fetchone():
            if timestamp < first[1] or showing.stamp <= first[2]:
                return Added.REPEATED
            sequence, timestamp = first[:2]
            record = first[3][:TIMESTAMP_END] + record[TIMESTAMP_END:]
            self._execute("DELETE FROM shown WHERE sequence = ?", [sequence])
        else:
            statement = "INSERT INTO shown_stream VALUES (NULL, ?, ?)"
            sequence = self._execute(statement, (now, entry)).lastrowid
        row = sequence, owner, showing.stamp, fingerprint, timestamp, record
        self._execute("INSERT INTO shown VALUES (?, ?, ?, ?, ?, ?)", row)
        if first:
            return Added.REPEATED
        self._trim(owner)
        return Added.NEW

    def newest(self, account_id: str, cutoff: int) -> bytes:
        statement = f"SELECT record {_NEWEST_FIRST} LIMIT {RANKED_LISTS}"
        rows = self._execute(statement, (self._names.find(account_id), cutoff)).fetchall()
        parts = (it[TIMESTAMP_START : it.index(b"\t") + 1] for (it,) in reversed(rows))
        return newest_lists(b"".join(parts))

    def whole(self, account_id: str, cutoff: int) -> list[Showing]:
        rows = self._execute(
            f"SELECT record {_NEWEST_FIRST}", (self._names.find(account_id), cutoff)
        )
        return [Showing.of(orjson.loads(record), account_id) for (record,) in rows][::-1]

    def move(self, visitor_id: str, account_id: str) -> None:
        """The link between the two has given each a number."""
        visitor, owner = self._names.find(visitor_id), self._names.find(account_id)
        if self._execute("UPDATE shown SET owner = ? WHERE owner = ?", (owner, visitor)).rowcount:
            self._trim(owner)

    def remove(self, user_id: str, until: int | None = None) -> None:
        chosen = "FROM shown WHERE owner = ?1 AND (?2 IS NULL OR stamp / ?3 <= ?2)"
        names = self._names.find(user_id), until, MICROSECONDS
        self._execute(
            f"DELETE FROM shown_stream WHERE sequence IN (SELECT sequence {chosen})", names
        )
        self._execute(f"DELETE {chosen}", names)
        self._names.clear_if_unused(names[0])

    def free(self, rows: Sequence[tuple[int, int]]) -> None:
        """Delete lists, given each one's sequence and owner."""
        for sequence, _ in rows:
            self._execute("DELETE FROM shown WHERE sequence = ?", [sequence])
        for owner in {owner for _, owner in rows}:
            self._names.clear_if_unused(owner)

    def user_ids(self) -> list[str]:
        owners = self._execute("SELECT DISTINCT owner FROM shown").fetchall()
        return [self._names.name(owner) for (owner,) in owners]

    def _trim(self, owner: int) -> None:
        excess = f"SELECT sequence {_NEWEST_FIRST} LIMIT -1 OFFSET ?"
        self._execute(
            f"DELETE FROM shown WHERE sequence IN ({excess})", (owner, 0, self._max_lists)
        )
