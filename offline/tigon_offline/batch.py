"""Lists for many users, as a table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise, starmap

import polars as pl

from tigon_models.errors import InputError, RequestError
from tigon_models.query import EVENT_COLUMNS, Query, Recommendation, Selection
from tigon_models.ranker import Ranker
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.queries import query_of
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


@dataclass(frozen=True)
class BatchResult:
    lists: pl.DataFrame
    fallbacks: int  # users with no known item
    warnings: list[str]


def user_queries(ranker: Ranker, dataset: Dataset, template: Query) -> Iterator[Query]:
    """Return `template` once for each user of a log, with that user's whole history."""
    log, item_ids = dataset.log, dataset.catalogue.item_ids.to_list()
    newest = int(log.timestamps.argmax())
    try:  # only a history's newest time can be refused, so find that out before the work
        ranker.recommend(replace(template, item_ids=[""], timestamps=[log.timestamps[newest]]))
    except RequestError as error:
        if not str(error).startswith("now:"):
            raise
        raise InputError(f"user {log.user_ids[int(log.users[newest])]}: {error}") from error
    history = {"item_ids", "timestamps", *EVENT_COLUMNS.values()}
    asked = {f.name: getattr(template, f.name) for f in fields(template) if f.name not in history}
    return (
        query_of(log, item_ids, span, longest=len(log), **asked)
        for span in starmap(slice, pairwise(log.offsets.tolist()))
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
    blocks, rows, fallbacks = [], [], 0
    warnings: dict[str, None] = {}
    for number, (owner, answer) in enumerate(zip(keys, lists, strict=True)):
        fallbacks += answer.fallback
        if len(warnings) < MAX_WARNINGS:
            warnings |= dict.fromkeys(answer.warnings)
        for rank, item in enumerate(answer.items, start=selection.offset + 1):
            reason = (item.reason.kind, item.reason.item_id) if item.reason else (None, None)
            row = owner, rank, item.item_id, item.score, item.source
            rows.append((*row, *reason, answer.recommendation_id))
        if len(rows) >= ROWS_PER_BLOCK:
            blocks.append(pl.DataFrame(rows, schema, orient="row").drop(unasked))
            rows = []
        if number % 500 == 0:
            advance(number / len(keys))
    blocks.append(pl.DataFrame(rows, schema, orient="row").drop(unasked))
    return BatchResult(pl.concat(blocks), fallbacks, list(warnings))
