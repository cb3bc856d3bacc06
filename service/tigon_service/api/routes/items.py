"""The routes that read and change the catalogue."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Annotated

from fastapi import Depends, Query, Request, Response

from tigon_models.errors import RequestError
from tigon_service.api.answers import (
    CatalogueItem,
    CatalogueItems,
    Deletion,
    json_response,
    show_item,
)
from tigon_service.api.bodies import read_body
from tigon_service.api.paths import id_in_path
from tigon_service.api.schemas import Schemas
from tigon_service.api.spec import Routes
from tigon_service.items.editing import ItemEdit, unknown_item
from tigon_service.serving.worker import Worker

_ONE_ITEM = "/items/{item_id:anything}"
_NEW_ITEM = {"item_id": "sku-1", "title": "Argan hair oil", "brand": "Acme", "price": 9.5}
_NEW_STOCK = {"item_id": "sku-1", "price": 7.5, "in_stock": True}


def add_item_routes(routes: Routes, worker: Worker, schemas: Schemas) -> None:
    settings = worker.settings
    add = partial(routes.add, tags=["Items"])
    checked_id = id_in_path("item_id", settings.max_id_length)

    async def read_edits(request: Request) -> list[ItemEdit]:
        items = (await read_body(request, schemas.items, settings.max_body_bytes))["items"]
        edits: dict[str, ItemEdit] = {}
        for index, item in enumerate(items):
            edit = ItemEdit.from_fields(item, f"items[{index}].")
            if edits.setdefault(edit.item_id, edit) is not edit:
                raise RequestError(f"{edit.place}item_id: given twice; send each item once")
        return list(edits.values())

    async def look_up(item_ids: Sequence[str]) -> list[CatalogueItem]:
        ranker = worker.ranker
        # In a thread, because the catalogue may be locked by a slow ranking.
        items = await asyncio.to_thread(lambda: list(map(ranker.catalogue.get, item_ids)))
        return [show_item(ranker, item) for item in items if item is not None]

    async def show_one(item_id: str) -> Response:
        if not (found := await look_up([item_id])):
            raise unknown_item(item_id)
        return json_response(found[0])

    @add(
        "POST", "/items", answer=CatalogueItems, body=schemas.items, example={"items": [_NEW_ITEM]}
    )
    async def register_items(request: Request) -> Response:
        """Add items, replace items of the same IDs, or revive deleted ones. Safe to retry."""
        edits = await read_edits(request)
        item_ids = [edit.item_id for edit in edits]
        await worker.write(
            item_ids, lambda editor, stored: editor.register(edits, stored), registers=True
        )
        return json_response({"items": await look_up(item_ids)})

    @add(
        "PATCH",
        "/items",
        answer=CatalogueItems,
        errors=(404,),
        body=schemas.items,
        example={"items": [_NEW_STOCK]},
    )
    async def change_items(request: Request) -> Response:
        """Change attributes in bulk. Nothing is embedded unless its text changed."""
        edits = await read_edits(request)
        item_ids = [edit.item_id for edit in edits]
        await worker.write(item_ids, lambda editor, stored: editor.patch(edits, stored))
        return json_response({"items": await look_up(item_ids)})

    @add("GET", "/items", answer=CatalogueItems, errors=(422,))
    async def search_items(
        q: Annotated[str, Query(max_length=256, description="Part of an ID or a text.")] = "",
        limit: Annotated[int, Query(ge=1, le=settings.max_items)] = min(20, settings.max_items),
        hidden: Annotated[bool, Query(description="Only the items that are hidden.")] = False,
    ) -> Response:
        """Search the catalogue. This is for browsing, and scans every item."""
        ranker = worker.ranker
        items = await asyncio.to_thread(ranker.catalogue.search, q, limit, only_hidden=hidden)
        return json_response({"items": [show_item(ranker, item) for item in items]})

    @add("GET", _ONE_ITEM, answer=CatalogueItem, errors=(404, 422))
    async def get_item(item_id: Annotated[str, Depends(checked_id)]) -> Response:
        """Show a trained or a registered item."""
        return await show_one(item_id)

    @add(
        "PATCH",
        _ONE_ITEM,
        answer=CatalogueItem,
        errors=(404,),
        body=schemas.item_patch,
        example={"hidden": True},
    )
    async def change_item(
        request: Request, item_id: Annotated[str, Depends(checked_id)]
    ) -> Response:
        """Change some of an item's attributes, or hide it."""
        body = await read_body(request, schemas.item_patch, settings.max_body_bytes, closed=False)
        if body.get("item_id") not in (None, item_id):
            raise RequestError("item_id: differs from the path's, and an ID can't change")
        edits = [ItemEdit.from_fields(body | {"item_id": item_id})]
        await worker.write([item_id], lambda editor, stored: editor.patch(edits, stored))
        return await show_one(item_id)

    @add("DELETE", _ONE_ITEM, answer=Deletion, errors=(404, 422))
    async def delete_item(item_id: Annotated[str, Depends(checked_id)]) -> Response:
        """Delete an item, for this model and later ones, until it is registered again."""
        await worker.write([item_id], lambda editor, stored: editor.delete(item_id, stored))
        return json_response({"item_id": item_id, "deleted": True})
