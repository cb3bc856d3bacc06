"""Refuses a body or an answer that is far too large, before the costly work on it."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from tigon_models.errors import RequestError
from tigon_models.query import Recommendation
from tigon_service.settings import RequestLimits

MOST_FIELDS = 64  # no closed object has so many
ITEM_OVERHEAD = 64  # bytes of an answer's item beside its ID and attributes
_OPEN_OBJECTS = ("filter", "max_per", "items")


def without_excess_fields(body: Any) -> Any:
    """Return a parsed body with its overfull objects cut short, or None if it has none.

    Pydantic would build an error for each of a million unknown fields.
    """
    if isinstance(body, dict):
        if len(body) > MOST_FIELDS:
            return dict(islice(body.items(), MOST_FIELDS))
        for name, value in body.items():
            if name not in _OPEN_OBJECTS and (cut := without_excess_fields(value)):
                return body | {name: cut}
    elif isinstance(body, list) and body and isinstance(body[0], dict):
        for index, value in enumerate(body):
            if isinstance(value, dict) and (cut := without_excess_fields(value)):
                return [*body[:index], cut]
            if not isinstance(value, dict) or not value:  # checking stops here anyway
                break
    return None


def check_answer_size(answers: Iterable[Recommendation], limits: RequestLimits) -> None:
    size = sum(
        ITEM_OVERHEAD + len(item.item_id) + len(item.attribute_json or b"")
        for answer in answers
        for item in answer.items
    )
    if size > limits.max_answer_bytes:
        raise RequestError(
            f"k: the answer would have about {size} bytes, over {limits.max_answer_bytes}; ask for "
            "fewer items or without include_attributes, or raise TIGON_MAX_ANSWER_BYTES"
        )
