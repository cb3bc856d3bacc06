"""Adds routes, and documents the bodies that they parse for themselves."""

from collections.abc import Callable
from typing import Any, TypeVar

from fastapi import FastAPI
from pydantic import TypeAdapter

from tigon_service.api.access import need
from tigon_service.api.answers import Error

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

_ERRORS = {
    401: "The key is missing or wrong.",
    403: "The key can only read, or the request came from another site's page.",
    404: "No such item.",
    409: "The current version can't be loaded, and the old one goes on.",
    413: "The body is too large.",
    422: "A field is invalid, or past a limit.",
    503: "Overloaded, or the store is unavailable. Retry after `Retry-After` seconds.",
}
_KEYS = {
    "type": "http",
    "scheme": "bearer",
    "description": "TIGON_API_KEY for reads and events, and TIGON_ADMIN_KEY for all, if set.",
}


class Routes:
    def __init__(self, app: FastAPI) -> None:
        self._app = app
        self._definitions: dict[str, Any] = {}

    def add(
        self,
        method: str,
        path: str,
        *,
        answer: Any = None,
        errors: tuple[int, ...] = (),
        body: TypeAdapter[Any] | None = None,
        example: object = None,
        **options: Any,
    ) -> Callable[[Endpoint], Endpoint]:
        """Return a decorator, as FastAPI's `app.get` does."""
        extra: dict[str, Any] = {}
        statuses = set(errors)
        if (needed := need(method, path)) != "nothing":
            extra["security"] = [{}, {"key": []}]
            statuses |= {401} if needed == "read" else {401, 403, 503}
        if body is not None:
            content = {"schema": self._define(body), "example": example}
            extra["requestBody"] = {"required": True, "content": {"application/json": content}}
            statuses |= {413, 422}
        return self._app.api_route(
            path,
            methods=[method],
            response_model=answer,
            responses={s: {"model": Error, "description": _ERRORS[s]} for s in sorted(statuses)},
            openapi_extra=extra,
            generate_unique_id_function=lambda route: route.name,
            **options,
        )

    def complete_spec(self) -> None:
        """Make the app's spec include the bodies' types and the keys."""
        generate = self._app.openapi

        def openapi() -> dict[str, Any]:
            spec = generate()
            spec["components"]["schemas"].update(self._definitions)
            spec["components"]["securitySchemes"] = {"key": _KEYS}
            return spec

        self._app.openapi = openapi  # type: ignore[method-assign]

    def _define(self, body: TypeAdapter[Any]) -> dict[str, Any]:
        schema = body.json_schema(ref_template="#/components/schemas/{model}")
        self._definitions |= schema.pop("$defs", {})
        self._definitions[schema["title"]] = schema
        return {"$ref": f"#/components/schemas/{schema['title']}"}
