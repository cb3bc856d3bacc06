"""Refuses a query parameter or a body that a route doesn't take.

Ignored, it could widen a call: `DELETE /users/ann?item_id=p2` would erase all of ann.
"""

from collections import Counter
from collections.abc import Iterator

from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from starlette.requests import Request

from tigon_models.errors import RequestError

_EMPTY_BODIES = (b"", b"{}", b"[]", b"null")  # as clients send where they have nothing to say
_LONGEST_EMPTY = 64
_LONGEST_NAME = 80


async def refuse_extras(takes_body: bool, request: Request) -> None:
    """A dependency of every route of the API."""
    route: APIRoute = request.scope["route"]
    known = sorted(set(_parameters(route.dependant)))
    takes = f"only {', '.join(known)}" if known else "a JSON body" if takes_body else "none"
    for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
        if name not in known:
            shown = name[:_LONGEST_NAME]
            raise RequestError(f"{shown}: unknown query parameter; this route takes {takes}")
        if count > 1:
            raise RequestError(f"{name}: given {count} times; give it once")
    if not takes_body and not await _is_empty(request):
        raise RequestError("body: this route takes none; /docs lists its parameters")


def _parameters(dependant: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in dependant.query_params)
    for each in dependant.dependencies:
        yield from _parameters(each)


async def _is_empty(request: Request) -> bool:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LONGEST_EMPTY:
            return False
    return b"".join(body.split()) in _EMPTY_BODIES
