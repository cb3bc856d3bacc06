"""One system's lists for an evaluation set, reduced to what the scores need as they are made."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TextIO

from tigon_models.arrays import Ints
from tigon_models.query import EVENT_COLUMNS, Query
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


def recorded_lists(
    evaluation_set: EvaluationSet, settings: QuerySettings, file: TextIO
) -> Iterator[list[str]]:
    """Yield the served lists, and write each as a line of JSON with the request that gives it."""
    cases = evaluation_set.cases
    user_ids = cases.dataset.log.user_ids.gather(cases.users)
    served = answers(evaluation_set.ranker, settings.queries(cases))
    rows = zip(user_ids, cases.target_ids, settings.queries(cases), served, strict=True)
    for user_id, target, query, answer in rows:
        request = {
            "history": _history(query),
            "k": query.k,
            "now": "unknown" if query.now is None else query.now,
            "mode": query.mode,
            "beam": query.beam,
            "exclude_seen": query.exclude_seen,
        }
        item_ids = [item.item_id for item in answer.items]
        line = {
            "format": LISTS_FORMAT,
            "user_id": user_id,
            "target": target,
            "items": item_ids,
            "scores": [item.score for item in answer.items],
            "request": {name: value for name, value in request.items() if value is not None},
        }
        file.write(json.dumps(line) + "\n")
        yield item_ids
