"""IDs in a route's path, where they may hold any character."""

from collections.abc import Awaitable, Callable
from typing import Annotated
from urllib.parse import unquote_to_bytes

from fastapi import Path, Request
from starlette.convertors import PathConvertor, register_url_convertor

from tigon_models.errors import RequestError


class _Anything(PathConvertor):
    regex = r"[\s\S]+"  # `path` stops at a line break, and would take "a\n" for "a"


register_url_convertor("anything", _Anything())


def id_in_path(name: str, longest: int) -> Callable[..., Awaitable[str]]:
    """Return a FastAPI dependency that gives the checked `{name:anything}` of a path."""
    field = Path(alias=name, max_length=longest, description="Percent-encoded UTF-8.")

    async def checked_id(request: Request, value: Annotated[str, field]) -> str:
        try:
            unquote_to_bytes(request.scope["raw_path"]).decode()
        except UnicodeDecodeError:
            raise RequestError(f"{name}: broken UTF-8; percent-encode its UTF-8 bytes") from None
        return value

    return checked_id
