"""Adds routes, and documents the bodies that they parse for themselves."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import cycle, islice
from typing import Any, TypeVar

from fastapi import Depends, FastAPI
from pydantic import TypeAdapter

from tigon_models.catalogue.live import LiveCatalogue
from tigon_service.api.access import need
from tigon_service.api.answers import Error
from tigon_service.api.extras import refuse_extras

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

_ERRORS = {
    401: "The key is missing or wrong.",
    403: "The key can only read, or the request came from another site's page or name.",
    404: "No such item or placement.",
    408: "The body stopped coming.",
    409: "What is stored stands in the way, such as a damaged version or a running experiment.",
    413: "The body is too large.",
    422: "A field is invalid, or past a limit.",
    429: "Too many calls. Retry after `Retry-After` seconds.",
    503: "Overloaded, or the store is unavailable. Retry after `Retry-After` seconds.",
}
_EXAMPLE_ITEMS = 8
_KEYS = {
    "type": "http",
    "scheme": "bearer",
    "description": "TIGON_API_KEY for reads and events, and TIGON_ADMIN_KEY for all, if set. "
    "A page sends a token from `/tokens`.",
}


class Routes:
    """Types are described only once the spec is asked for, as that was a fifth of a start."""

    def __init__(self, app: FastAPI) -> None:
        self._app = app
        self._definitions: dict[str, Any] = {}
        self._describers: list[Callable[[FastAPI], None]] = []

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
        """Return a decorator, as FastAPI's `app.get` does, of an endpoint that gives a Response."""
        options["methods"] = [method]
        refusal = Depends(partial(refuse_extras, body is not None))
        options["dependencies"] = [*options.get("dependencies", ()), refusal]

        def describe(endpoint: Endpoint, app: FastAPI) -> None:
            extra: dict[str, Any] = {}
            statuses = {422, *errors}
            if (needed := need(method, path)) != "nothing":
                extra["security"] = [{}, {"key": []}]
                statuses |= {401} if needed == "read" else {401, 403, 503}
            if body is not None:
                content = {"schema": self._define(body), "example": example}
                extra["requestBody"] = {"required": True, "content": {"application/json": content}}
                statuses |= {408, 413, 503}
            app.add_api_route(
                path,
                endpoint,
                response_model=answer,
                responses={
                    s: {"model": Error, "description": _ERRORS[s]} for s in sorted(statuses)
                },
                openapi_extra=extra,
                generate_unique_id_function=lambda route: route.name,
                **options,
            )

        def register(endpoint: Endpoint) -> Endpoint:
            self._app.add_api_route(path, endpoint, response_model=None, **options)
            self._describers.append(partial(describe, endpoint))
            return endpoint

        return register

    def complete_spec(self, catalogue: Callable[[], LiveCatalogue]) -> None:
        """Make the app's spec include the bodies' types, the keys, and examples that run."""

        @cache
        def generate() -> dict[str, Any]:
            app = self._app
            described = FastAPI(title=app.title, summary=app.summary, version=app.version)
            for describe in self._describers:
                describe(described)
            spec = described.openapi()
            spec["components"]["schemas"].update(self._definitions)
            spec["components"]["securitySchemes"] = {"key": _KEYS}
            return spec

        def openapi() -> dict[str, Any]:
            _name_real_items((spec := generate())["paths"], catalogue())
            return spec

        self._app.openapi = openapi  # type: ignore[method-assign]

    def _define(self, body: TypeAdapter[Any]) -> dict[str, Any]:
        schema = body.json_schema(ref_template="#/components/schemas/{model}")
        self._definitions |= schema.pop("$defs", {})
        self._definitions[schema["title"]] = schema
        return {"$ref": f"#/components/schemas/{schema['title']}"}


def _name_real_items(paths: dict[str, Any], catalogue: LiveCatalogue) -> None:
    """Examples that change an item keep their made-up one, so that trying them harms nothing."""
    items = filter(None, map(catalogue.get, catalogue.item_ids[: catalogue.warm_count]))
    item_ids = list(islice((item.item_id for item in items if not item.hidden), _EXAMPLE_ITEMS))
    if not item_ids:
        return
    paths["/items/{item_id}"]["get"]["parameters"][0]["example"] = item_ids[0]
    for path, operations in paths.items():
        if not path.startswith("/items") and (
            body := operations.get("post", {}).get("requestBody")
        ):
            content = body["content"]["application/json"]
            content["example"] = _with_items(content["example"], cycle(item_ids))


def _with_items(example: Any, item_ids: Iterator[str], field: str = "") -> Any:
    if isinstance(example, dict):
        return {name: _with_items(value, item_ids, name) for name, value in example.items()}
    if isinstance(example, list):
        return [_with_items(value, item_ids, field) for value in example]
    return next(item_ids) if field in ("item_id", "item_ids") else example
