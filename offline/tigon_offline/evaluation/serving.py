"""Lists for many queries, from the code that serves them."""

from collections.abc import Iterable, Iterator
from itertools import islice

from tigon_models.errors import RequestError
from tigon_models.query import Query, Recommendation
from tigon_models.ranker import MAX_BATCH, Ranker


def answers(ranker: Ranker, queries: Iterable[Query]) -> Iterator[Recommendation]:
    pending = iter(queries)
    while batch := list(islice(pending, MAX_BATCH)):
        for answer in ranker.recommend_many(batch):
            if isinstance(answer, RequestError):
                raise answer
            yield answer


def served_lists(ranker: Ranker, queries: Iterable[Query]) -> Iterator[list[str]]:
    return ([item.item_id for item in answer.items] for answer in answers(ranker, queries))
