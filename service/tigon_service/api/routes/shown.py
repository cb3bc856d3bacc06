"""The routes for the lists that users were shown."""

from typing import Annotated

from fastapi import Query, Request, Response

from tigon_service.api.answers import json_response
from tigon_service.api.bodies import read_body
from tigon_service.api.middleware import Handler
from tigon_service.api.schemas import Schemas
from tigon_service.api.shown_lists import ListsReceipt, UserLists, show_list
from tigon_service.api.spec import Routes
from tigon_service.serving.worker import Worker

_LIST = {
    "user_id": "u1",
    "timestamp": "2025-03-01T09:30:00Z",
    "item_ids": ["B004756YJA"],
    "placement": "search",
}


def add_shown_routes(routes: Routes, worker: Worker, schemas: Schemas) -> dict[str, Handler]:
    """Return the handlers by path, for the middleware to call directly."""
    settings = worker.settings

    @routes.add(
        "POST",
        "/shown",
        tags=["Events"],
        answer=ListsReceipt,
        body=schemas.shown,
        example={"lists": [_LIST]},
        errors=(422,),
    )
    async def record_lists(request: Request) -> Response:
        """Remember lists that Tigon didn't serve, such as search results. Safe to retry."""
        body = await read_body(request, schemas.shown, settings.max_body_bytes)
        return json_response(await worker.with_tracker(lambda it: it.record_lists(body["lists"])))

    @routes.add("GET", "/shown", tags=["Events"], answer=UserLists, errors=(422,))
    async def get_lists(
        user_id: Annotated[str, Query(min_length=1, max_length=settings.max_id_length)],
    ) -> Response:
        """Show the lists that are remembered of a user. An unknown user has none."""
        lists = await worker.with_tracker(lambda it: list(map(show_list, it.lists_of(user_id))))
        return json_response({"user_id": user_id, "lists": lists})

    return {"/shown": record_lists}
