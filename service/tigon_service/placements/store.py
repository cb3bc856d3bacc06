"""One process's copy of the stored placements, and the way to change them.

They are a second collection of the item store, so they are replicated, and put back after a loss,
as items are. A placement is one record, whose attributes hold its revisions, newest first.
"""

import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import orjson

from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import RequestError
from tigon_service.errors import ApiError, StoreError
from tigon_service.items.replica import Replica
from tigon_service.items.stores.encoding import decode
from tigon_service.items.stores.urls import open_store
from tigon_service.placements.placement import Content, Placement, content_of
from tigon_service.placements.rulebook import NO_RULES, Rulebook
from tigon_service.settings import Settings

FORMAT = 1
EARLIER_REVISIONS = 20
_SECRET = "/secret"  # no placement's name has a slash

Revisions = list[Placement]  # newest first


class Placements:
    """Thread-safe. Reads never wait for the store."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.rulebook = NO_RULES
        self.secret: bytes | None = None  # signs tokens; made for the first of them
        self._current: dict[str, Placement] = {}
        self._replica = Replica(open_store(settings, "placements"))
        self._apply(self._replica.records)
        self._replica.on_change = self._apply

    def sync(self) -> None:
        with suppress(StoreError):  # the replica logs it, and the last known rules stay
            self._replica.sync()

    def close(self) -> None:
        self._replica.store.close()

    def all(self) -> list[Placement]:
        return [each for _, each in sorted(self._current.items())]

    def get(self, name: str) -> Placement:
        if (placement := self._current.get(name)) is None:
            raise _unknown(name)
        return placement

    def revisions(self, name: str) -> Revisions:
        if not (found := _revisions(self._replica.read([name])[name])):
            raise _unknown(name)
        return found

    def histories(self) -> list[Revisions]:
        """Return every placement's revisions, those of deleted ones too."""
        with self._replica.lock:
            names = sorted(self._replica.records.keys() - {_SECRET})
        return list(map(self.revisions, names))

    def save(self, name: str, content: Content, revision: int | None = None) -> Placement:
        """With `revision`, refuse unless it is the stored one; 0 stands for none."""
        return self._change(name, lambda _: content, revision)

    def set_rules(self, name: str, rules: Mapping[str, Any]) -> Placement:
        """Replace a placement's rules, and keep its campaigns and attributes."""
        return self._change(
            name, lambda old: content_of({**(old or content_of({})), "rules": rules}), None
        )

    def delete(self, name: str, revision: int | None = None) -> Placement:
        return self._change(name, lambda _: None, revision)

    def restore(self, histories: Iterable[Revisions]) -> None:
        """Make a backup's placements current. What they replace stays as an earlier revision."""
        for history in histories:
            newest, name = history[0], history[0]["name"]
            self._edit(name, lambda old, history=history: old or history)  # type: ignore[misc]
            if newest["deleted"]:
                self.delete(name)
            else:
                self.save(name, content_of(newest))

    def make_secret(self) -> bytes:
        """Return the store's secret, which the first caller draws."""
        fields = {"format": FORMAT, "secret": secrets.token_hex(32)}
        drawn = {_SECRET: ItemRecord(item_id=_SECRET, attributes=fields)}
        self._replica.update([_SECRET], lambda stored: {} if stored[_SECRET] else drawn)
        assert self.secret is not None
        return self.secret

    def _change(
        self, name: str, change: Callable[[Content | None], Content | None], expected: int | None
    ) -> Placement:
        """`change` takes and gives None for no placement."""

        def revise(old: Revisions) -> Revisions:
            is_live = bool(old) and not old[0]["deleted"]
            before, last = content_of(old[0]) if is_live else None, old[0]["revision"] if old else 0
            if (content := change(before)) is None and not old:
                raise _unknown(name)
            if _text(content) == _text(before):  # so a call is safe to retry
                return old
            if expected not in (None, last, last * is_live):
                state = f"is at revision {last}" if is_live else "is not stored"
                raise ApiError(
                    409,
                    "revision_conflict",
                    f"revision: {name!r} {state}, not at revision {expected}, so someone else has "
                    "changed it; load it again, and redo your edit",
                )
            if content is not None:
                self._check_limits(content, is_new=not is_live)
            revision: Placement = {
                "name": name,
                "revision": last + 1,
                "saved_at": int(time.time()),
                "deleted": content is None,
                **(content or content_of({})),
            }
            return [revision, *old[:EARLIER_REVISIONS]]

        return self._edit(name, revise)[0]

    def _edit(self, name: str, revise: Callable[[Revisions], Revisions]) -> Revisions:
        outcome: Revisions = []

        def edit(stored: dict[str, ItemRecord | None]) -> dict[str, ItemRecord]:
            outcome[:] = new = revise(old := _revisions(stored[name]))
            if new is old:
                return {}
            fields: Any = {"format": FORMAT, "revisions": new}
            return {name: ItemRecord(item_id=name, attributes=fields, deleted=new[0]["deleted"])}

        self._replica.update([name], edit)
        return outcome

    def _check_limits(self, content: Content, *, is_new: bool) -> None:
        limits = self._settings
        if is_new and len(self._current) >= limits.max_stored_placements:
            raise RequestError(
                f"name: {limits.max_stored_placements} placements are stored already; delete one, "
                "or raise TIGON_MAX_STORED_PLACEMENTS"
            )
        if len(_text(content)) > limits.max_placement_bytes:
            raise RequestError(
                f"body: a placement holds at most {limits.max_placement_bytes} bytes; name fewer "
                "items, or raise TIGON_MAX_PLACEMENT_BYTES"
            )

    def _apply(self, changes: Mapping[str, bytes | None]) -> None:
        current = dict(self._current)
        for name, encoded in changes.items():
            record = decode(name, encoded) if encoded else None
            if name == _SECRET:
                self.secret = bytes.fromhex(_fields(record)["secret"]) if record else None
            elif record is None or record.deleted:
                current.pop(name, None)
            else:
                current[name] = _revisions(record)[0]
        self._current, self.rulebook = current, Rulebook(current)


def _revisions(record: ItemRecord | None) -> Revisions:
    return _fields(record).get("revisions", []) if record else []


def _fields(record: ItemRecord) -> dict[str, Any]:
    if (found := record.attributes["format"]) != FORMAT:
        raise StoreError(
            f"the placement {record.item_id!r} is stored in format {found}, and this release "
            f"reads format {FORMAT}; upgrade Tigon"
        )
    return record.attributes


def _text(content: Content | None) -> bytes:
    """As text, `true` and `1` differ."""
    return orjson.dumps(content, option=orjson.OPT_SORT_KEYS)


def _unknown(name: str) -> ApiError:
    return ApiError(404, "unknown_placement", f"name: no placement {name!r} is stored")
