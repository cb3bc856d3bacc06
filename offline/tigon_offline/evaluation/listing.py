"""One system's lists for an evaluation set, reduced to what the scores need as they are made."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TextIO

from tigon_models.arrays import Ints
from tigon_models.query import EVENT_COLUMNS, Query, Recommendation
from tigon_offline.evaluation.evaluation_set import EvaluationSet, QuerySettings
from tigon_offline.evaluation.metrics import target_ranks
from tigon_offline.evaluation.serving import answers
from tigon_offline.runtime.progress import Advance

LISTS_FORMAT = 1


@dataclass(frozen=True)
class Listing:
    ranks: Ints
    listed: Counter[str]  # how many lists hold each item

    @classmethod
    def of(cls, lists: Iterable[list[str]], targets: list[str], advance: Advance) -> "Listing":
        listed: Counter[str] = Counter()

        def counted() -> Iterator[list[str]]:
            for number, item_ids in enumerate(lists):
                listed.update(item_ids)
                if number % 256 == 0:
                    advance(number / len(targets))
                yield item_ids

        return cls(target_ranks(counted(), targets), listed)


def _history(query: Query) -> list[dict[str, Any]]:
    columns = {"item_id": query.item_ids, "timestamp": query.timestamps} | {
        field: cells for field, name in EVENT_COLUMNS.items() if (cells := getattr(query, name))
    }
    return [
        {field: cell for field, cell in zip(columns, event, strict=True) if cell is not None}
        for event in zip(*columns.values(), strict=True)
    ]


def write_list(file: TextIO, query: Query, answer: Recommendation, **about: object) -> None:
    """Write a list as a line of JSON, with the request that gives it."""
    request = {
        "history": _history(query),
        "k": query.k,
        "now": "unknown" if query.now is None else query.now,
        "mode": query.mode,
        "beam": query.beam,
        "exclude_seen": query.exclude_seen,
        "predict": query.predict,
        "context": query.context,
        "candidates": query.candidates,
        "candidates_ranked": query.candidates_ranked or None,
    }
    line = {
        "format": LISTS_FORMAT,
        **about,
        "items": [item.item_id for item in answer.items],
        "scores": [item.score for item in answer.items],
        "request": {name: value for name, value in request.items() if value is not None},
    }
    file.write(json.dumps(line) + "\n")


def recorded_lists(
    evaluation_set: EvaluationSet, settings: QuerySettings, file: TextIO
) -> Iterator[list[str]]:
    """Yield the served lists, and write each to the file."""
    cases = evaluation_set.cases
    user_ids = cases.dataset.log.user_ids.gather(cases.users)
    served = answers(evaluation_set.ranker, settings.queries(cases))
    rows = zip(user_ids, cases.target_ids, settings.queries(cases), served, strict=True)
    for user_id, target, query, answer in rows:
        write_list(file, query, answer, user_id=user_id, target=target)
        yield [item.item_id for item in answer.items]
