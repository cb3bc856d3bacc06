"""The routes that record events, and that merge, show and erase users."""

import asyncio
from functools import partial
from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request, Response

from tigon_models.errors import RequestError
from tigon_service.api.answers import (
    Erasure,
    EventsReceipt,
    Merger,
    User,
    json_response,
    show_event,
)
from tigon_service.api.bodies import read_body
from tigon_service.api.browser.confinement import ANY_JSON, MAX_BODY_BYTES, own_events
from tigon_service.api.browser.gate import TOKEN_USER, Gate
from tigon_service.api.middleware import Handler
from tigon_service.api.paths import id_in_path
from tigon_service.api.queries import events_of
from tigon_service.api.schemas import Schemas
from tigon_service.api.spec import Routes
from tigon_service.serving.worker import Worker

_ONE_USER = "/users/{user_id:anything}"
_EVENT = {"user_id": "u1", "item_id": "B004756YJA", "timestamp": "2025-03-01T09:30:00Z"}


def add_event_routes(
    routes: Routes, worker: Worker, schemas: Schemas, gate: Gate
) -> dict[str, Handler]:
    """Return the handlers by path, for the middleware to call directly."""
    max_bytes = worker.settings.max_body_bytes
    add = partial(routes.add, tags=["Events"], errors=(422,))
    checked_id = id_in_path("user_id", worker.settings.max_id_length)

    item_field = Query(
        min_length=1, max_length=worker.settings.max_id_length, description="Required."
    )

    async def not_a_subpath(request: Request) -> None:
        is_subpath = request.scope["raw_path"].endswith((b"/merge", b"/events"))
        if is_subpath and "/" in request.path_params["user_id"]:
            raise HTTPException(405)  # an ID that ends so has its slash percent-encoded

    add_whole = partial(add, dependencies=[Depends(not_a_subpath)])

    @add("POST", "/events", answer=EventsReceipt, body=schemas.events, example={"events": [_EVENT]})
    async def record_events(request: Request) -> Response:
        """Store what users did, and count it. One invalid event refuses all. Safe to retry."""
        if (user_id := request.scope.get(TOKEN_USER)) is None:
            body = await read_body(request, schemas.events, max_bytes)
        else:
            sent = await read_body(request, ANY_JSON, MAX_BODY_BYTES)
            readings = [each.bundle.manifest.events.kinds for each in worker.model.served.rankers]
            body = own_events(sent, user_id, schemas.events, readings)
            gate.calls.spend(user_id, max(len(body["events"]) - 1, 0))
        return json_response(await worker.record(events_of(body)))

    @add("POST", f"{_ONE_USER}/merge", answer=Merger, body=schemas.merge, example={"from": "c17"})
    async def merge_user(
        request: Request, user_id: Annotated[str, Depends(checked_id)]
    ) -> Response:
        """Make a visitor's ID lead to the account that they logged in to. Safe to retry."""
        visitor_id = (await read_body(request, schemas.merge, max_bytes))["from"]
        moved = await worker.merge(user_id, visitor_id)
        return json_response({"user_id": user_id, "moved": moved})

    @add("DELETE", f"{_ONE_USER}/events", answer=Erasure)
    async def take_back(
        request: Request,
        user_id: Annotated[str, Depends(checked_id)],
        item_id: Annotated[str | None, item_field] = None,
    ) -> Response:
        """Remove a user's events of one item, such as a gift. Safe to retry."""
        if not request.scope["raw_path"].endswith(b"/events"):  # the end of an ID, percent-encoded
            if item_id is not None:
                raise RequestError("item_id: unknown parameter; add /events to the path")
            return await erase_user(f"{user_id}/events")
        if item_id is None:
            raise RequestError("item_id: required")
        erased = await worker.with_events(lambda store: store.take_back(user_id, item_id))
        return json_response({"user_id": user_id, "erased": erased})

    @add_whole("GET", _ONE_USER, answer=User)
    async def get_user(user_id: Annotated[str, Depends(checked_id)]) -> Response:
        """Show a user's stored events. An unknown user has none."""
        events = await worker.with_events(lambda store: store.events_of(user_id))
        shown = await asyncio.to_thread(lambda: list(map(show_event, events)))
        return json_response({"user_id": user_id, "events": shown})

    @add_whole("DELETE", _ONE_USER, answer=Erasure)
    async def erase_user(user_id: Annotated[str, Depends(checked_id)]) -> Response:
        """Erase a user from the store, and so from later exports and training. Safe to retry."""
        erased = await worker.erase(user_id)
        return json_response({"user_id": user_id, "erased": erased})

    return {"/events": record_events}
