"""The events' tables in SQLite. A new file is made as format 1, and migrated like any other."""

import secrets
from sqlite3 import Connection

from tigon_service.events.stores.base import EVENTS_FORMAT, check_events_format

_STEPS = {
    1: (
        "CREATE TABLE event_head (format, epoch, sequence, stamp, repeats_since)",
        """CREATE TABLE events (
            owner, timestamp, sequence, item_id, folded_type, event_type, quantity, value, order_id,
            recommendation_id, received_at, PRIMARY KEY (owner, timestamp, sequence)
        ) WITHOUT ROWID""",
        "CREATE TABLE owners (owner PRIMARY KEY, events, first_received) WITHOUT ROWID",
        "CREATE INDEX owners_by_age ON owners (first_received)",
        "CREATE TABLE stream (sequence INTEGER PRIMARY KEY, stamp, entry)",  # NULL doesn't count
        "CREATE TABLE repeats (key INTEGER PRIMARY KEY, events)",
        "CREATE TABLE erasures (digest PRIMARY KEY, erased_at) WITHOUT ROWID",
        "CREATE TABLE blobs (name UNIQUE, saved_at, blob)",
        "CREATE TABLE leases (name PRIMARY KEY, holder, ends_at)",
    ),
    2: (
        "DROP INDEX IF EXISTS event_identities",
        # All are NULL in an event of format 1. `kind` is the one that it had when it was stored.
        *(
            f"ALTER TABLE events ADD COLUMN {name}"
            for name in ("event_id", "rating", "context", "copy", "kind")
        ),
        "CREATE INDEX event_ids ON events (owner, event_id, copy) WHERE event_id IS NOT NULL",
        # Events from a training log are in no stream. Their sequence numbers are below zero.
        "ALTER TABLE event_head ADD COLUMN log_events DEFAULT 0",
        """CREATE TABLE merges (
            visitor_id, place, account_id, merged_at, after, PRIMARY KEY (visitor_id, place)
        ) WITHOUT ROWID""",
        "CREATE INDEX merges_by_account ON merges (account_id)",
        "CREATE INDEX merges_by_age ON merges (merged_at)",
    ),
}


def prepare_tables(database: Connection, name: str) -> None:
    """Create or migrate the tables, within one write transaction."""
    found = 0
    if database.execute("PRAGMA table_info(event_head)").fetchall():
        (found,) = database.execute("SELECT format FROM event_head").fetchone()
    check_events_format(name, found)
    for number in range(found + 1, EVENTS_FORMAT + 1):
        for statement in _STEPS[number]:
            database.execute(statement)
        if number == 1:
            database.execute(
                "INSERT INTO event_head VALUES (1, ?, 0, 0, 0)", [secrets.token_hex(6)]
            )
        database.execute("UPDATE event_head SET format = ?", [number])
