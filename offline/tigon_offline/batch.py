"""Lists for many users, as a table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise, starmap

import polars as pl

from tigon_models.errors import InputError, RequestError
from tigon_models.query import EVENT_COLUMNS, Query
from tigon_models.ranker import Ranker
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.queries import query_of
from tigon_offline.evaluation.serving import answers
from tigon_offline.runtime.progress import Advance

ROWS_PER_BLOCK = 100_000
_COLUMNS = {
    "user_id": pl.String,
    "rank": pl.Int32,
    "item_id": pl.String,
    "score": pl.Float32,
    "source": pl.String,
}


@dataclass(frozen=True)
class BatchResult:
    lists: pl.DataFrame
    fallbacks: int  # users with no known item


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


def recommend_to_all(
    ranker: Ranker, user_ids: Sequence[str], queries: Iterable[Query], advance: Advance
) -> BatchResult:
    blocks, rows, fallbacks = [], [], 0
    for user, answer in enumerate(answers(ranker, queries)):
        user_id = user_ids[user]
        fallbacks += answer.fallback
        for rank, item in enumerate(answer.items, start=1):
            rows.append((user_id, rank, item.item_id, item.score, item.source))
        if len(rows) >= ROWS_PER_BLOCK:
            blocks.append(pl.DataFrame(rows, _COLUMNS, orient="row"))
            rows = []
        if user % 500 == 0:
            advance(user / len(user_ids))
    return BatchResult(pl.concat([*blocks, pl.DataFrame(rows, _COLUMNS, orient="row")]), fallbacks)
