"""The tallies in a store's SQLite file."""

import time
from collections.abc import Sequence
from sqlite3 import Connection

from tigon_service.connections.sqlite import SqliteFile
from tigon_service.errors import StoreError
from tigon_service.events.stores.tallies import (
    HASH_BITS,
    MAX_FIELDS,
    MAX_SAMPLE,
    TALLIES_FORMAT,
    WRITER_SECONDS,
    Exposure,
    Increment,
    TallyBatch,
    UserSample,
)

_TABLES = (
    f"CREATE TABLE tally_head AS SELECT {TALLIES_FORMAT} AS format",
    "CREATE TABLE tally_tables (name PRIMARY KEY, written_at) WITHOUT ROWID",
    "CREATE TABLE tallies (name, field, amount, PRIMARY KEY (name, field)) WITHOUT ROWID",
    "CREATE TABLE tally_writers (writer PRIMARY KEY, number, written_at) WITHOUT ROWID",
    "CREATE TABLE samples (experiment PRIMARY KEY, level, written_at) WITHOUT ROWID",
    "CREATE TABLE exposures (experiment, hash, arm, PRIMARY KEY (experiment, hash)) WITHOUT ROWID",
)


class SqliteTallies:
    def __init__(self, name: str, reader: SqliteFile, writer: SqliteFile) -> None:
        self._reader, self._writer = reader, writer
        with writer.opening(), writer.writing() as database:
            if not database.execute("PRAGMA table_info(tally_head)").fetchall():
                for table in _TABLES:
                    database.execute(table)
            (found,) = database.execute("SELECT format FROM tally_head").fetchone()
        if found != TALLIES_FORMAT:
            raise StoreError(
                f"the store at {name} has results of format {found}, and this release reads "
                f"format {TALLIES_FORMAT}; use the release that wrote it, or another store"
            )

    def add(self, batch: TallyBatch) -> None:
        with self._writer.writing() as database:
            if database.execute(
                "INSERT INTO tally_writers VALUES (?, ?, ?) ON CONFLICT (writer) DO UPDATE "
                "SET number = excluded.number, written_at = excluded.written_at "
                "WHERE excluded.number > number",
                (batch.writer, batch.number, time.time()),
            ).rowcount:
                increment(database, batch.increments)
                for experiment in {exposure.experiment for exposure in batch.exposures}:
                    _expose(database, experiment, batch.exposures, batch.levels.get(experiment, 0))

    def read(self, tables: Sequence[str]) -> list[dict[str, float]]:
        statement = "SELECT field, amount FROM tallies WHERE name = ?"
        with self._reader.reading() as database:
            return [dict(database.execute(statement, (table,))) for table in tables]

    def sample(self, experiment: str) -> UserSample:
        with self._reader.reading() as database:
            users, variant = database.execute(
                "SELECT count(*), total(arm) FROM exposures WHERE experiment = ?", (experiment,)
            ).fetchone()
            return UserSample(users - int(variant), int(variant), _level(database, experiment))

    def experiments(self) -> list[str]:
        with self._reader.reading() as database:
            return [name for (name,) in database.execute("SELECT experiment FROM samples")]

    def exposures(self, experiment: str) -> list[Exposure]:
        statement = "SELECT experiment, arm, hash FROM exposures WHERE experiment = ?"
        with self._reader.reading() as database:
            return list(map(Exposure._make, database.execute(statement, (experiment,))))


def increment(database: Connection, increments: Sequence[Increment]) -> None:
    add = "UPDATE tallies SET amount = amount + ? WHERE name = ? AND field = ?"
    for table, field, amount, overflow in increments:
        if database.execute(add, (float(amount), table, field)).rowcount:
            continue
        fields = "SELECT count(*) FROM tallies WHERE name = ?"
        is_full = overflow and database.execute(fields, (table,)).fetchone()[0] >= MAX_FIELDS
        database.execute(
            "INSERT INTO tallies VALUES (?, ?, ?) "
            "ON CONFLICT (name, field) DO UPDATE SET amount = amount + excluded.amount",
            (table, overflow if is_full else field, float(amount)),
        )
    written = [(table, time.time()) for table in {each.table for each in increments}]
    database.executemany("REPLACE INTO tally_tables VALUES (?, ?)", written)


def forget_user(database: Connection, user_hash: int) -> None:
    database.execute(
        "DELETE FROM exposures WHERE experiment IN (SELECT experiment FROM samples) AND hash = ?",
        (user_hash,),
    )


def expire_tallies(database: Connection, cutoff: int) -> None:
    for rows, index, key in (
        ("tallies", "tally_tables", "name"),
        ("exposures", "samples", "experiment"),
    ):
        old = f"FROM {index} WHERE written_at <= ?"
        database.execute(f"DELETE FROM {rows} WHERE {key} IN (SELECT {key} {old})", (cutoff,))
        database.execute(f"DELETE {old}", (cutoff,))
    database.execute(
        "DELETE FROM tally_writers WHERE written_at <= ?", (time.time() - WRITER_SECONDS,)
    )


def _level(database: Connection, experiment: str) -> int:
    statement = "SELECT level FROM samples WHERE experiment = ?"
    return int((database.execute(statement, (experiment,)).fetchone() or [0])[0])


def _expose(
    database: Connection, experiment: str, exposures: Sequence[Exposure], least_level: int
) -> None:
    level = max(_level(database, experiment), least_level)
    thin = "DELETE FROM exposures WHERE experiment = ? AND hash >= ?"
    database.execute(thin, (experiment, 2 ** (HASH_BITS - level)))
    rows = [
        (name, user_hash, arm)
        for name, arm, user_hash in exposures
        if name == experiment and user_hash < 2 ** (HASH_BITS - level)
    ]
    size = "SELECT count(*) FROM exposures WHERE experiment = ?"
    if database.executemany("INSERT OR IGNORE INTO exposures VALUES (?, ?, ?)", rows).rowcount > 0:
        while database.execute(size, (experiment,)).fetchone()[0] > MAX_SAMPLE:
            level += 1
            database.execute(thin, (experiment, 2 ** (HASH_BITS - level)))
    database.execute("REPLACE INTO samples VALUES (?, ?, ?)", (experiment, level, time.time()))
