"""From a request's bytes to checked values, or to an error that names the field."""

import asyncio
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, from_json
from starlette.requests import Request

from tigon_models.errors import RequestError
from tigon_service.api.schemas import RequiredField
from tigon_service.api.sizes import without_excess_fields
from tigon_service.api.values import ANY_FORM, USUAL_FORM, PastLimit
from tigon_service.errors import ApiError, ClientGone

_PARSED_ON_THE_LOOP = 32 * 2**10
LONG_HISTORY_BYTES = 256 * 2**10  # a history is checked without Python, so more of it is as quick
_PREVIEW = 256 * 2**10  # enough to show that a list or an object is too long
_LONGEST_NAME = 80
_NAMED_FIELDS = 3
# The setting that bounds each list.
_LIMITS = {
    "history": "MAX_HISTORY",
    "events": "MAX_EVENTS",
    "lists": "MAX_SHOWN_LISTS",
    "requests": "MAX_BATCH_REQUESTS",
    "items": "MAX_ITEMS",
    "exclude": "MAX_IDS",
    "candidates": "MAX_IDS",
    "item_ids": "MAX_IDS",
    "boost": "MAX_BOOSTS",
    "pin": "MAX_PINS",
    "max_per": "MAX_CONDITIONS",
}
_JSON_CAUSES = {
    "surrogate": "a lone surrogate",
    "end of hex escape": "a lone surrogate",
    "unicode code point": "broken UTF-8",
    "recursion": "nested too deep",
}


async def read_body(
    request: Request,
    schema: TypeAdapter[Any],
    max_bytes: int,
    *,
    closed: bool = True,
    on_loop: int = _PARSED_ON_THE_LOOP,
    if_empty: bytes = b"",
) -> Any:
    """Read JSON, whatever the content type says. A chunked body is cut off at the limit too.

    `closed` is false where the body itself may have any fields. A body of more than `on_loop`
    bytes goes to a thread, which costs twice the time but lets other requests by.
    """
    for name, value in request.scope["headers"]:
        if name == b"content-length":
            _check_size(int(value), max_bytes)
    chunks, size, more = [], 0, True
    while more:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientGone
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        _check_size(size, max_bytes)
        more = message.get("more_body", False)
    body = b"".join(chunks) or if_empty
    if size <= _PARSED_ON_THE_LOOP:
        return _parse(schema, body)
    if size <= on_loop:
        with suppress(ValidationError):  # the thread describes what may be thousands of faults
            return schema.validate_json(body, strict=True)
    return await asyncio.to_thread(_parse_large, schema, body, closed)


async def until_gone(request: Request) -> None:
    """Return when the client has left or been answered. The body must have been read."""
    while (await request.receive())["type"] != "http.disconnect":
        pass


def invalid(problem: ErrorDetails) -> RequestError:
    """Describe one of pydantic's errors, without echoing the input."""
    steps = (
        f"[{step}]" if isinstance(step, int) else f".{step[:_LONGEST_NAME]}"
        for step in problem["loc"]
    )
    field = "".join(steps).removeprefix(".") or "body"
    context = problem.get("ctx", {})
    match problem["type"]:
        case "json_invalid":
            detail = str(context["error"])
            cause = next((v for k, v in _JSON_CAUSES.items() if k in detail), "not valid JSON")
            return RequestError(f"body: {cause} ({detail})", code="invalid_json")
        case "value_error" if isinstance(context["error"], RequiredField):
            name, reason = context["error"].args
            field = f"{field}.{name}" if problem["loc"] else name
        case "value_error":
            reason = str(context["error"])
        case "missing":
            reason = "required"
        case "extra_forbidden":
            reason = "unknown field; /docs lists the fields"
        case "too_long":
            reason = f"at most {context['max_length']} entries; send fewer at a time"
            is_shown = field.startswith("lists[")
            if setting := "MAX_SHOWN_ITEMS" if is_shown else _LIMITS.get(field.rpartition(".")[2]):
                reason += f", or raise TIGON_{setting}"
        case _:
            reason = problem["msg"].replace("Input should", "must")
            if problem["type"] == "less_than_equal" and field.rpartition(".")[2] == "offset":
                reason += ", or raise TIGON_MAX_OFFSET"
    return RequestError(f"{field}: {reason}")


def _parse(schema: TypeAdapter[Any], body: bytes) -> Any:
    try:
        return schema.validate_json(body, strict=True)
    except ValidationError as error:
        raise first_errors(error) from None


def _parse_large(schema: TypeAdapter[Any], body: bytes, closed: bool) -> Any:
    """Parsing holds the GIL, so a body whose start is already past a limit is read no further."""
    if len(body) > 2 * _PREVIEW:
        try:
            _check(schema, from_json(body[:_PREVIEW], allow_partial=True), closed)
        except ValidationError as error:
            if problems := list(filter(_is_excess, _problems(error))):
                raise _refusal(*problems) from None
        except (ValueError, RecursionError):
            pass  # the whole body's error names the fault
    try:
        return _check(schema, from_json(body, cache_strings="keys"), closed)
    except ValidationError as error:
        raise first_errors(error) from None
    except (ValueError, RecursionError):
        return _parse(schema, body)  # which names the fault


def _check(schema: TypeAdapter[Any], parsed: Any, closed: bool) -> Any:
    return schema.validate_python((closed and without_excess_fields(parsed)) or parsed, strict=True)


def _problems(error: ValidationError) -> list[ErrorDetails]:
    problems = error.errors(include_url=False, include_input=False)
    for problem in problems:
        problem["loc"] = tuple(step for step in problem["loc"] if step != ANY_FORM)
    return [problem for problem in problems if USUAL_FORM not in problem["loc"]]


def _is_excess(problem: ErrorDetails) -> bool:
    """Whether the rest of a body can't mend this."""
    cause = problem.get("ctx", {}).get("error")
    return problem["type"] in ("extra_forbidden", "too_long") or isinstance(cause, PastLimit)


def checked(schema: TypeAdapter[Any], body: object, *, strict: bool | None = None) -> Any:
    """Check a body that is parsed already."""
    try:
        return schema.validate_python(body, strict=strict)
    except ValidationError as error:
        raise first_errors(error) from None


def first_errors(error: ValidationError) -> RequestError:
    return _refusal(*_problems(error))


def _refusal(first: ErrorDetails, *rest: ErrorDetails) -> RequestError:
    """Describe the first error and, if that is an unknown field, name the next few too."""
    refusal = invalid(first)
    others = [
        each["loc"][-1] for each in rest if each["type"] == first["type"] == "extra_forbidden"
    ]
    if not others:
        return refusal
    names = ", ".join(str(name)[:_LONGEST_NAME] for name in others[:_NAMED_FIELDS])
    more = " and more" * (len(others) > _NAMED_FIELDS)
    return RequestError(f"{refusal}. Also unknown: {names}{more}")


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise ApiError(
            413,
            "too_large",
            f"body: over {max_bytes} bytes; send less at a time, or raise TIGON_MAX_BODY_BYTES",
        )
