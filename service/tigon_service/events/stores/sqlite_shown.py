"""Shown lists in a store's SQLite file."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from sqlite3 import Connection

import orjson

from tigon_service.connections.sqlite import SqliteFile
from tigon_service.errors import StoreError
from tigon_service.events.showing import Ask, Showing, StoredLists
from tigon_service.events.stores.merges import account_at
from tigon_service.events.stores.shown import (
    LISTS_AT_ONCE,
    Added,
    ListBatch,
    Write,
    take_entries,
)
from tigon_service.events.stores.sqlite_pending import PendingTokens
from tigon_service.events.stores.sqlite_users import SqliteUsers
from tigon_service.settings import Settings

_OLDEST = "SELECT sequence, owner, length(record) FROM shown WHERE stamp <= ? ORDER BY stamp"
_ANY_STAMP = 2**62


class SqliteShown:
    def __init__(
        self,
        path: Path,
        reader: SqliteFile,
        writer: SqliteFile,
        users: Callable[[Connection], SqliteUsers],
        settings: Settings,
    ) -> None:
        self._reader, self._writer, self._users = reader, writer, users
        self._settings = settings
        self.pending = PendingTokens(path, settings.shown_patience)

    def add(self, writes: Sequence[Write], *, durably: bool) -> list[Added | StoreError]:
        outcomes: list[Added | StoreError] = []
        for start in range(0, len(writes), LISTS_AT_ONCE):
            outcomes += self._add(writes[start : start + LISTS_AT_ONCE], durably)
        return outcomes

    def before_reading(self, user_ids: Sequence[str], asks: Sequence[Ask]) -> dict[str, list[int]]:
        """Return the pending tokens, by account, of the users whose whole lists are asked for.

        They are read before the lists are, or a list could be stored between the two reads.
        """
        if not (wanted := [each for each, ask in zip(user_ids, asks, strict=True) if ask.whole]):
            return {}
        with self._reader.reading() as database:
            links = self._users(database).links
            account_ids = [account_at(links, user_id) for user_id in wanted]
        return {account_id: self.pending.of(account_id) for account_id in account_ids}

    def asked(
        self, users: SqliteUsers, user_id: str, ask: Ask, pending: Mapping[str, list[int]]
    ) -> StoredLists:
        account_id, cutoff = account_at(users.links, user_id), self._settings.shown_cutoff()
        if ask.token:
            self.pending.add(account_id, ask.token)
        whole = users.shown.whole(account_id, cutoff) if ask.whole else ()
        tokens = pending.get(account_id, ()) if ask.whole else ()
        return StoredLists(users.shown.newest(account_id, cutoff), whole, tokens)

    def of(
        self, user_ids: Sequence[str], item_ids: Mapping[str, Collection[str]] | None = None
    ) -> list[StoredLists]:
        found, cutoff = [], self._settings.shown_cutoff()
        for start in range(0, len(user_ids), LISTS_AT_ONCE):
            with self._reader.reading() as database:
                links = self._users(database).links
                accounts = [account_at(links, it) for it in user_ids[start : start + LISTS_AT_ONCE]]
            pending = list(map(self.pending.of, accounts))
            with self._reader.reading() as database:
                lists = self._users(database).shown
                found += [
                    StoredLists(b"", lists.whole(account_id, cutoff), tokens)
                    for account_id, tokens in zip(accounts, pending, strict=True)
                ]
        return found

    def scan(self) -> Iterator[list[Showing]]:
        statement = "SELECT DISTINCT owner FROM shown WHERE owner > ? ORDER BY owner LIMIT ?"
        last, cutoff = 0, self._settings.shown_cutoff()
        while True:
            with self._reader.reading() as database:
                if not (owners := database.execute(statement, (last, LISTS_AT_ONCE)).fetchall()):
                    return
                users, (last,) = self._users(database), owners[-1]
                user_ids = [users.names.name(owner) for (owner,) in owners]
                block = [it for each in user_ids for it in users.shown.whole(each, cutoff)]
            yield block

    def read(self, since: Sequence[int], limit: int, until: int | None = None) -> ListBatch:
        start = since[0] if len(since) == 1 else 0
        with self._reader.reading() as database:
            start = min(start, _last_sequence(database))  # the file may be an older copy
            rows = database.execute(
                "SELECT sequence, entry FROM shown_stream WHERE sequence > ? "
                "ORDER BY sequence LIMIT ?",
                (start, limit),
            ).fetchall()
        entries, count = take_entries([orjson.loads(entry) for _, entry in rows], until)
        return ListBatch(entries, [rows[count - 1][0] if count else start], count == limit)

    def expire(self) -> bool:
        cutoff = self._settings.shown_cutoff()

        def expire(database: Connection) -> bool:
            rows = database.execute(f"{_OLDEST} LIMIT {LISTS_AT_ONCE}", [cutoff]).fetchall()
            self._users(database).shown.free([row[:2] for row in rows])
            trimmed = database.execute(
                "DELETE FROM shown_stream WHERE stamp <= ? "
                "AND sequence < (SELECT min(sequence) FROM shown_stream) + ?",
                (cutoff, LISTS_AT_ONCE),
            ).rowcount
            return len(rows) == LISTS_AT_ONCE or trimmed > 0

        return self._writer.deleting(expire)

    def _add(self, writes: Sequence[Write], durably: bool) -> list[Added]:
        outcomes, tokens = [], {(each.user_id, each.token) for each in writes}
        # After a failure too, or others would wait for lists that a full disk doesn't take.
        with self.pending.removing(tokens), self._writer.writing(durably=durably) as database:
            users, now = self._users(database), time.time_ns() // 1000
            links, erased_until = cache(users.links), cache(users.erased_until)
            for write in writes:
                user_id, showing, token = write
                account_id = account_at(links, user_id, write.timestamp)
                tokens.add((account_id, token))
                if showing is None:
                    outcomes.append(Added.REPEATED)
                elif showing.erased_with <= max(erased_until(user_id), erased_until(account_id)):
                    outcomes.append(Added.ERASED)
                else:
                    outcomes.append(users.shown.add(account_id, showing, now))
            self._keep_limits(database, users)
        return outcomes

    def _keep_limits(self, database: Connection, users: SqliteUsers) -> None:
        trimmed = _last_sequence(database) - self._settings.shown_stream_length
        database.execute("DELETE FROM shown_stream WHERE sequence <= ?", [trimmed])
        (size,) = database.execute("SELECT bytes FROM shown_head").fetchone()
        oldest = []
        if size > self._settings.max_shown_bytes:
            for sequence, owner, length in database.execute(_OLDEST, [_ANY_STAMP]):
                oldest.append((sequence, owner))
                if (size := size - length) <= self._settings.max_shown_bytes:
                    break
        users.shown.free(oldest)


def _last_sequence(database: Connection) -> int:
    statement = "SELECT seq FROM sqlite_sequence WHERE name = 'shown_stream'"
    return int((database.execute(statement).fetchone() or [0])[0])
