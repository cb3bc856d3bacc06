"""A request for one list, and the ranker's answer to it."""

from collections.abc import Sequence
from typing import NamedTuple

from tigon_models.errors import RequestError
from tigon_models.query import Query, Recommendation
from tigon_models.ranker import Ranker

Answer = Recommendation | RequestError

# Up to these sizes, a question takes a few milliseconds at most.
_PLACES, _BEAM, _BOOSTS, _IDS, _EVENTS, _FILTER_LENGTH = 100, 64, 4, 256, 2_000, 2_000


class Question(NamedTuple):
    query: Query  # the user's history, and the rules
    similar_to: str | None = None
    together_with: Sequence[str] | None = None
    is_popular: bool = False  # an experiment gives this user bestsellers instead

    @property
    def is_about_items(self) -> bool:
        return self.similar_to is not None or self.together_with is not None

    @property
    def is_asked_alone(self) -> bool:
        return self.is_about_items or self.is_popular

    @property
    def is_large(self) -> bool:
        query = self.query
        has_filters = bool(query.filter or query.boost)
        return (
            query.offset + query.k > _PLACES
            or (query.beam or 0) > _BEAM
            or len(query.boost) > _BOOSTS
            or len(query.candidates or ()) + len(self.together_with or ()) > _IDS
            or len(query.item_ids) + len(query.exclude) > _EVENTS
            or (has_filters and len(repr((query.filter, query.boost))) > _FILTER_LENGTH)
        )

    def ask(self, ranker: Ranker) -> Recommendation:
        if self.is_popular:
            return ranker.popular(self.query, self.similar_to, self.together_with)
        if self.similar_to is not None:
            return ranker.similar(self.similar_to, self.query)
        if self.together_with is not None:
            return ranker.together(self.together_with, self.query)
        return ranker.recommend(self.query)


def answer_all(
    ranker: Ranker, questions: Sequence[Question], timings: dict[str, float]
) -> list[Answer]:
    queries = [question.query for question in questions if not question.is_asked_alone]
    ranked = iter(ranker.recommend_many(queries, timings) if queries else ())
    return [_answer(ranker, it) if it.is_asked_alone else next(ranked) for it in questions]


def _answer(ranker: Ranker, question: Question) -> Answer:
    try:
        return question.ask(ranker)
    except RequestError as error:
        return error
