"""Checks of single values, which several bodies share: times, amounts, filters and items."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    GetPydanticSchema,
    PlainValidator,
    WithJsonSchema,
)
from pydantic_core import core_schema

from tigon_models.context import MAX_CONTEXT_FIELDS, MAX_CONTEXT_LENGTH
from tigon_models.query import MAX_AMOUNT
from tigon_models.timestamps import PLAIN_SECONDS, parse_timestamp
from tigon_service.settings import RequestLimits

_TIME_FORMS = "Unix seconds, Unix milliseconds or ISO 8601 (UTC if it has no zone)."
_TIME_SCHEMA = {"anyOf": [{"type": "string"}, {"type": "number", "minimum": 0}]}
# How many levels of a body lie above a filter or an item, in the deepest route that takes one.
_LEVELS_ABOVE_FILTER = 3
_LEVELS_ABOVE_ITEM = 2

# In an error's place: the two ways in which `usually` checks a value.
USUAL_FORM, ANY_FORM = "\0usual", "\0any"


def usually(usual: core_schema.CoreSchema, parse: Callable[[Any], Any]) -> GetPydanticSchema:
    """Check a value with `parse`, unless it has its usual form, which needs no call of Python."""
    forms = [(usual, USUAL_FORM), (core_schema.no_info_plain_validator_function(parse), ANY_FORM)]
    return GetPydanticSchema(lambda *_: core_schema.union_schema([*forms], mode="left_to_right"))


_SECONDS = core_schema.int_schema(ge=PLAIN_SECONDS.start, lt=PLAIN_SECONDS.stop, strict=True)
Share = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
Amount = Annotated[float, Field(ge=-MAX_AMOUNT, le=MAX_AMOUNT, allow_inf_nan=False)]
Timestamp = Annotated[
    int,
    usually(_SECONDS, parse_timestamp),
    WithJsonSchema({**_TIME_SCHEMA, "description": _TIME_FORMS}),
]


def _parse_now(value: object) -> int | Literal["unknown"]:
    return "unknown" if value == "unknown" else parse_timestamp(value)


Now = Annotated[int | str, PlainValidator(_parse_now), WithJsonSchema(_TIME_SCHEMA)]


def _empty_list_as_object(value: object) -> object:
    return {} if type(value) is list and not value else value


# PHP, Lua and Perl can't tell an empty object from an empty list.
Object = BeforeValidator(_empty_list_as_object)


def _parse_context(fields: object) -> dict[str, str] | None:
    """A null or empty value is not given, and an integer means its decimal string."""
    if fields is None or fields == []:
        return None
    if not isinstance(fields, dict):
        raise ValueError('must be an object of short strings, such as {"country": "DE"}')
    if len(fields) > MAX_CONTEXT_FIELDS:
        raise PastLimit(f"at most {MAX_CONTEXT_FIELDS} fields; send fewer")
    given = {n: str(v) if type(v) is int else v for n, v in fields.items() if v not in (None, "")}
    for name, value in given.items():
        if not all(type(it) is str and 0 < len(it) <= MAX_CONTEXT_LENGTH for it in (name, value)):
            raise ValueError(
                f"{str(name)[:MAX_CONTEXT_LENGTH]!r} and its value must be strings of 1 to "
                f"{MAX_CONTEXT_LENGTH} characters"
            )
    return given or None


_CONTEXT_SCHEMA = {
    "type": ["object", "null"],
    "maxProperties": MAX_CONTEXT_FIELDS,
    "propertyNames": {"minLength": 1, "maxLength": MAX_CONTEXT_LENGTH},
    "additionalProperties": {
        "type": ["string", "integer", "null"],
        "maxLength": MAX_CONTEXT_LENGTH,
    },
    "description": 'Where or how it happens, such as `{"country": "DE"}`.',
}
Context = Annotated[
    dict[str, str] | None, PlainValidator(_parse_context), WithJsonSchema(_CONTEXT_SCHEMA)
]


def check_json(value: Any, depth: int, path: str = "") -> Any:
    """Refuse what a lenient parser lets in and JSON can't carry out, and deep nesting."""
    subject = f"{path[:80]} " if path else ""
    if isinstance(value, dict | list):
        if depth == 0:
            raise ValueError(f"{subject}is nested too deep; flatten it, or raise TIGON_MAX_DEPTH")
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(member, str):
                check_json(member, depth - 1, path or str(key))
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{subject}must be a finite number, not NaN or infinity")
    elif isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise ValueError(f"{subject}must fit in 64 bits; send it as a string")
    return value


def _has_more_values(value: Any, most: int) -> bool:
    """Count a JSON value's scalars and empty parts, stopping as soon as there are too many."""
    waiting, count = [value], 1
    while waiting and count <= most:
        if isinstance(value := waiting.pop(), dict | list) and value:
            count += len(value) - 1
            if count <= most:
                waiting += value.values() if isinstance(value, dict) else value
    return count > most


def check_filter(conditions: dict[str, Any], limits: RequestLimits) -> dict[str, Any]:
    if len(conditions) > limits.max_conditions:
        raise PastLimit(
            f"at most {limits.max_conditions} conditions; use fewer, or raise TIGON_MAX_CONDITIONS"
        )
    if _has_more_values(conditions, limits.max_filter_values):
        raise PastLimit(
            f"names more than {limits.max_filter_values} values; use fewer, "
            "or raise TIGON_MAX_FILTER_VALUES"
        )
    check_json(conditions, limits.max_depth - _LEVELS_ABOVE_FILTER)
    return conditions


def check_item(item: dict[str, Any], limits: RequestLimits) -> dict[str, Any]:
    attributes = {key: value for key, value in item.items() if key != "embedding"}
    if _has_more_values(attributes, limits.max_item_bytes):
        raise PastLimit(
            f"has over {limits.max_item_bytes} bytes; send less, or raise TIGON_MAX_ITEM_BYTES"
        )
    check_json(attributes, limits.max_depth - _LEVELS_ABOVE_ITEM)
    return item


class PastLimit(ValueError):
    """Too much of something."""
