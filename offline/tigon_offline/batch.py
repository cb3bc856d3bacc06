"""Lists for many users, as a table."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import polars as pl

from tigon_models.errors import InputError, RequestError
from tigon_models.query import EVENT_COLUMNS, Query, Recommendation, Selection
from tigon_models.ranker import Ranker
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.queries import query_of
from tigon_offline.data.rows import Rows
from tigon_offline.runtime.progress import Advance

ROWS_PER_BLOCK = 100_000
MAX_WARNINGS = 10
_COLUMNS = {
    "rank": pl.Int32,
    "item_id": pl.String,
    "score": pl.Float32,
    "source": pl.String,
    "reason": pl.String,
    "reason_item_id": pl.String,
    "recommendation_id": pl.String,
}


class Shard(NamedTuple):
    """One of some parts of a job, counted from 0."""

    number: int = 0
    total: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text.strip())
        if not match or int(match[1]) >= int(match[2]):
            raise InputError(
                f"--shard {text}: write I/N, where I runs from 0 to N - 1, such as 0/4 to 3/4"
            )
        return cls(int(match[1]), int(match[2]))

    def has(self, key: str) -> bool:
        """It goes by the ID alone, so machines agree even while a store gains users."""
        digest = blake2b(key.encode(), digest_size=8, person=b"shard").digest()
        return int.from_bytes(digest) % self.total == self.number


@dataclass(frozen=True)
class BatchResult:
    lists: Rows
    fallbacks: int  # users with no known item
    warnings: list[str]


def user_queries(
    ranker: Ranker, dataset: Dataset, users: Iterable[int], template: Query
) -> Iterator[Query]:
    """Return `template` once for each of some users of a log, with that user's whole history."""
    log, item_ids = dataset.log, dataset.catalogue.item_ids.to_list()
    newest = int(log.timestamps.argmax())
    try:  # only a history's newest time can be refused, so find that out before the work
        ranker.recommend(replace(template, item_ids=[""], timestamps=[log.timestamps[newest]]))
    except RequestError as error:
        if not str(error).startswith("now:"):
            raise
        raise InputError(
            f"user {log.user_ids[int(log.users_of(np.array(newest)))]}: {error}"
        ) from error
    history = {"item_ids", "timestamps", *EVENT_COLUMNS.values()}
    asked = {f.name: getattr(template, f.name) for f in fields(template) if f.name not in history}
    return (
        query_of(
            log, item_ids, slice(*log.offsets[user : user + 2].tolist()), longest=len(log), **asked
        )
        for user in users
    )


def list_table(
    key: str,
    keys: Sequence[str],
    lists: Iterable[Recommendation],
    selection: Selection,
    advance: Advance,
) -> BatchResult:
    """Return a row for each item of each list. The first column says whose list it is."""
    schema = {key: pl.String} | _COLUMNS
    unasked = [] if selection.explain else ["reason", "reason_item_id"]
    unasked += [] if selection.placement else ["recommendation_id"]
    fallbacks = 0
    warnings: dict[str, None] = {}

    def blocks() -> Iterator[pl.DataFrame]:
        nonlocal fallbacks
        rows = []
        for number, (owner, answer) in enumerate(zip(keys, lists, strict=True)):
            fallbacks += answer.fallback
            if len(warnings) < MAX_WARNINGS:
                warnings.update(dict.fromkeys(answer.warnings))
            for rank, item in enumerate(answer.items, start=selection.offset + 1):
                reason = (item.reason.kind, item.reason.item_id) if item.reason else (None, None)
                row = owner, rank, item.item_id, item.score, item.source
                rows.append((*row, *reason, answer.recommendation_id))
            if len(rows) >= ROWS_PER_BLOCK:
                yield pl.DataFrame(rows, schema, orient="row").drop(unasked)
                rows = []
            if number % 500 == 0:
                advance(number / len(keys))
        yield pl.DataFrame(rows, schema, orient="row").drop(unasked)

    return BatchResult(Rows.of(blocks()), fallbacks, list(warnings))
