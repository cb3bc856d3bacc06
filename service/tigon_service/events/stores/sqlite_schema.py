"""The events' tables in SQLite. A new file is made as format 1, and migrated like any other."""

import secrets
from sqlite3 import Connection

from tigon_service.events.stores.appending import user_of
from tigon_service.events.stores.base import check_events_format
from tigon_service.events.stores.sqlite_names import Names
from tigon_service.events.stores.sqlite_participants import TABLES as PARTICIPANT_TABLES
from tigon_service.events.stores.sqlite_user_lists import TABLES as SHOWN_TABLES

_EVENTS = """CREATE TABLE events (
    owner, timestamp, sequence, item_id, folded_type, event_type, quantity, value, order_id,
    recommendation_id, received_at, {} PRIMARY KEY (owner, timestamp, sequence)
) WITHOUT ROWID"""
_OWNERS = "CREATE TABLE owners (owner PRIMARY KEY, events, first_received) WITHOUT ROWID"
_FORMAT_1 = (
    "CREATE TABLE event_head (format, epoch, sequence, stamp, repeats_since)",
    _EVENTS.format(""),
    _OWNERS,
    "CREATE TABLE stream (sequence INTEGER PRIMARY KEY, stamp, entry)",  # NULL doesn't count
    "CREATE TABLE repeats (key INTEGER PRIMARY KEY, events)",
    "CREATE TABLE erasures (digest PRIMARY KEY, erased_at) WITHOUT ROWID",
    "CREATE TABLE blobs (name UNIQUE, saved_at, blob)",
    "CREATE TABLE leases (name PRIMARY KEY, holder, ends_at)",
)
# An owner who is a user is now their number in `users`.
_FORMAT_2 = (
    "DROP INDEX IF EXISTS event_identities",
    "DROP INDEX IF EXISTS owners_by_age",
    "ALTER TABLE events RENAME TO old_events",
    "ALTER TABLE owners RENAME TO old_owners",
    # These are NULL in an event of format 1. `kind` is the one that it had when it was stored.
    _EVENTS.format("event_id, rating, context, copy, kind, joined_id,"),
    "CREATE INDEX event_ids ON events (owner, event_id, copy) WHERE event_id IS NOT NULL",
    _OWNERS,
    "CREATE INDEX owners_by_age ON owners (first_received)",
    "CREATE TABLE users (number INTEGER PRIMARY KEY, name)",
    "CREATE TABLE user_numbers (digest PRIMARY KEY, number) WITHOUT ROWID",
    "CREATE TABLE spare_numbers (length, number, PRIMARY KEY (length, number)) WITHOUT ROWID",
    """CREATE TABLE merges (
        visitor, place, account, merged_at, after, PRIMARY KEY (visitor, place)
    ) WITHOUT ROWID""",
    "CREATE INDEX merges_by_account ON merges (account)",
    "CREATE INDEX merges_by_age ON merges (merged_at)",
    *SHOWN_TABLES,
    # Events from a training log are in no stream. Their sequence numbers are below zero.
    "ALTER TABLE event_head ADD COLUMN log_events DEFAULT 0",
    "UPDATE event_head SET format = 2",
)
_COPY_EVENTS = """
    INSERT INTO events SELECT ?, timestamp, sequence, item_id, folded_type, event_type, quantity,
        value, order_id, recommendation_id, received_at, NULL, NULL, NULL, NULL, NULL, NULL
    FROM old_events WHERE owner = ?
"""


def prepare_tables(database: Connection, name: str) -> None:
    """Create or migrate the tables, within one write transaction."""
    if not database.execute("PRAGMA table_info(event_head)").fetchall():
        for statement in _FORMAT_1:
            database.execute(statement)
        database.execute("INSERT INTO event_head VALUES (1, ?, 0, 0, 0)", [secrets.token_hex(6)])
    (found,) = database.execute("SELECT format FROM event_head").fetchone()
    check_events_format(name, found)
    if found == 1:
        _to_format_2(database)
    for statement in PARTICIPANT_TABLES:
        database.execute(statement)


def _to_format_2(database: Connection) -> None:
    for statement in _FORMAT_2:
        database.execute(statement)
    names = Names(database)
    for old, *counts in database.execute("SELECT * FROM old_owners").fetchall():
        owner = old if (user_id := user_of(old)) is None else names.add(user_id)
        database.execute("INSERT INTO owners VALUES (?, ?, ?)", (owner, *counts))
        database.execute(_COPY_EVENTS, (owner, old))
    # Their pages are overwritten whole, with any stray copy of an ID that was erased before.
    database.execute("DROP TABLE old_events")
    database.execute("DROP TABLE old_owners")
