"""The routes that show, change and preview placements."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, Query, Request, Response
from typing_extensions import TypedDict

from tigon_service.api import placements as editing
from tigon_service.api.answers import Recommendations, json_response
from tigon_service.api.bodies import read_body
from tigon_service.api.paths import id_in_path
from tigon_service.api.schemas import MAX_PLACEMENT_LENGTH, Schemas
from tigon_service.api.spec import Routes
from tigon_service.placements.placement import Placement
from tigon_service.placements.rulebook import Rulebook
from tigon_service.serving.worker import Worker

Previewer = Callable[[Request, dict[str, Any], Rulebook], Awaitable[Recommendations]]

_ONE = "/placements/{name}"
_EXAMPLE = {"rules": {"k": 8}, "campaigns": [{"name": "spring", "from": "2026-03-01", "rules": {}}]}


class PlacementList(TypedDict):
    placements: list[Placement]


class Revisions(TypedDict):
    revisions: list[Placement]


def add_placement_routes(
    routes: Routes, worker: Worker, list_schemas: Schemas, rank: Previewer
) -> None:
    stored, max_bytes = worker.placements, worker.settings.max_body_bytes
    schemas = editing.build_placement_schemas(list_schemas, worker.settings)
    add = partial(routes.add, tags=["Placements"])
    Name = Annotated[str, Depends(id_in_path("name", MAX_PLACEMENT_LENGTH))]

    @add("GET", "/placements", answer=PlacementList)
    async def list_placements() -> Response:
        """List the stored placements by name."""
        return json_response({"placements": stored.all()})

    @add("GET", _ONE, answer=Placement, errors=(404,))
    async def get_placement(name: Name) -> Response:
        """Show a placement's rules and campaigns."""
        return json_response(stored.get(name))

    @add("GET", f"{_ONE}/revisions", answer=Revisions, errors=(404,))
    async def get_revisions(name: Name) -> Response:
        """Show a placement's revisions, newest first. To go back to one, save it again."""
        return json_response({"revisions": await asyncio.to_thread(stored.revisions, name)})

    @add(
        "PUT",
        _ONE,
        answer=editing.SavedPlacement,
        body=schemas.placement,
        example=_EXAMPLE,
        errors=(409,),
    )
    async def save_placement(request: Request, name: Name) -> Response:
        """Replace a placement. The one named `all` applies to every list. Safe to retry."""
        body = await read_body(request, schemas.placement, max_bytes)
        save = partial(editing.save, stored, name, body, worker.ranker)
        return json_response(await worker.edit(save))

    @add("DELETE", _ONE, answer=Placement, errors=(404, 409))
    async def delete_placement(
        name: Name,
        revision: Annotated[
            int | None, Query(ge=1, description="Refuse unless this is the stored revision.")
        ] = None,
    ) -> Response:
        """Stop applying a placement's rules. Its revisions stay. Safe to retry."""
        return json_response(await worker.edit(partial(stored.delete, name, revision)))

    @add(
        "POST",
        f"{_ONE}/preview",
        answer=editing.Preview,
        body=schemas.preview,
        example=_EXAMPLE | {"request": {"user_id": "u1", "now": "2026-03-02"}},
        errors=(404,),
    )
    async def preview_placement(request: Request, name: Name) -> Response:
        """Rank a list under rules that are not saved. Nothing is recorded or counted."""
        draft = await read_body(request, schemas.preview, max_bytes)
        body, rulebook = await asyncio.to_thread(
            editing.read_preview, name, draft, schemas, stored.rulebook, worker.ranker
        )
        now = body["now"] if type(body.get("now")) is int else int(time.time())
        live = editing.live_campaigns(name, rulebook, now)
        return json_response({**await rank(request, body, rulebook), "live_campaigns": live})
