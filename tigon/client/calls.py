"""A call for each route. Those that `tigon.Recommender` has too are named and shaped as there."""

from __future__ import annotations

import logging
import secrets
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self, Unpack, cast
from urllib.parse import quote

import httpx
import orjson

from tigon.client.event_queue import EventQueue
from tigon.client.fields import (
    EventFields,
    ExperimentFields,
    Id,
    ListFields,
    PlacementFields,
    RecommendFields,
)
from tigon.client.transport import Transport, encode
from tigon.frames import OPTIONAL, plain_events, plain_lists
from tigon_models.errors import InputError, RequestError
from tigon_models.query import EVENT_COLUMNS, RankedItem, Reason, Recommendation

if TYPE_CHECKING:
    from tigon_service.api.answers import CatalogueItem, UserEvent
    from tigon_service.api.browser.tokens import Token
    from tigon_service.api.experiments import Versions
    from tigon_service.api.placements import SavedPlacement
    from tigon_service.api.shown_lists import UserList
    from tigon_service.placements.placement import Placement
    from tigon_service.results.placements import Results
    from tigon_service.results.report import Report

logger = logging.getLogger("tigon")


class Receipt(NamedTuple):
    recorded: int
    duplicates: int
    warnings: list[str]


class Client:
    """Thread-safe. A refusal or a lack of an answer raises `tigon.ServiceError`."""

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        key: str | None = None,
        *,
        timeout: float = 5.0,
        retries: int = 2,
        flush_seconds: float = 1.0,
        max_waiting_events: int = 100_000,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        """`key` is the API key, the admin key or a token. `timeout` is in seconds, for each try."""
        if not url.startswith(("http://", "https://")):
            raise InputError("url: must start with http:// or https://")
        headers = {"Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {key.strip()}"} if key else {}
        http = httpx.Client(base_url=url, headers=headers, timeout=timeout, transport=transport)
        self._transport = Transport(http, retries)
        self._call = self._transport.call
        self._queue = EventQueue(self._send_tracked, flush_seconds, max_waiting_events)
        self.placements = PlacementCalls(self._transport)

    def close(self) -> None:
        """Send the tracked events, and let go of the connections. Raises as `flush` does."""
        try:
            self._queue.close()
        finally:
            self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def recommend(
        self, history: Any = None, k: int | None = None, **fields: Unpack[RecommendFields]
    ) -> Recommendation:
        """Rank the next items for a history, a stored user, or both joined."""
        return self._list("/recommend", _request({"history": history, "k": k, **fields}))

    def recommend_batch(self, requests: Iterable[Mapping[str, Any]]) -> list[Recommendation]:
        body = {"requests": list(map(_request, requests))}
        answer = self._call("POST", "/recommend/batch", body, repeat="unless_slow")
        return list(map(_recommendation, answer["results"]))

    def similar(
        self, item_id: Id, k: int | None = None, **fields: Unpack[ListFields]
    ) -> Recommendation:
        return self._list("/similar", {"item_id": item_id, "k": k, **fields})

    def together(
        self, item_ids: Iterable[Id], k: int | None = None, **fields: Unpack[ListFields]
    ) -> Recommendation:
        cart = item_ids if isinstance(item_ids, str) else list(item_ids)
        return self._list("/together", {"item_ids": cart, "k": k, **fields})

    def _list(self, path: str, body: Mapping[str, Any]) -> Recommendation:
        return _recommendation(self._call("POST", path, body, repeat="unless_slow"))

    def record(self, events: Any) -> Receipt:
        """Store mappings, or a data frame's rows, now and in one call."""
        return _receipt(self._call("POST", "/events", {"events": plain_events(events, OPTIONAL)}))

    def track(self, user_id: Id | None, item_id: Id, **fields: Unpack[EventFields]) -> None:
        """Queue one event, to be sent with others. It never waits for the service."""
        event = {"user_id": user_id, "item_id": item_id, **fields}
        if event.get("timestamp") is None:  # two in one second are then not taken for a resend
            event["timestamp"] = int(time.time())
            event["event_id"] = event.get("event_id") or secrets.token_hex(12)
        self._queue.add(orjson.loads(encode(event)))

    def flush(self) -> None:
        """Return once all tracked events are stored, or raise `tigon.EventsNotSent`."""
        self._queue.flush()

    def _send_tracked(self, events: list[dict[str, Any]]) -> None:
        for warning in self._call("POST", "/events", {"events": events})["warnings"]:
            logger.warning("%s", warning)

    def record_shown(self, lists: Any) -> Receipt:
        return _receipt(self._call("POST", "/shown", {"lists": plain_lists(lists)}))

    def shown_lists(self, user_id: Id) -> list[UserList]:
        answer = self._call("GET", "/shown", query={"user_id": user_id})
        return cast("list[UserList]", answer["lists"])

    def user_events(self, user_id: Id) -> list[UserEvent]:
        return cast("list[UserEvent]", self._call("GET", _path("users", user_id))["events"])

    def merge_user(self, user_id: Id, visitor_id: Id) -> int:
        answer = self._call("POST", f"{_path('users', user_id)}/merge", {"from": visitor_id})
        return int(answer["moved"])

    def take_back(self, user_id: Id, item_id: Id) -> int:
        path = f"{_path('users', user_id)}/events"
        return int(self._call("DELETE", path, query={"item_id": item_id})["erased"])

    def erase_user(self, user_id: Id) -> int:
        return int(self._call("DELETE", _path("users", user_id))["erased"])

    def token(self, user_id: Id | None = None) -> Token:
        """Return a token for a user's pages, or for a new visitor's."""
        return cast("Token", self._call("POST", "/tokens", {"user_id": user_id}))

    def register_items(self, items: Iterable[Mapping[str, Any]]) -> list[CatalogueItem]:
        answer = self._call("POST", "/items", {"items": list(items)})
        return cast("list[CatalogueItem]", answer["items"])

    def update_items(self, items: Iterable[Mapping[str, Any]]) -> list[CatalogueItem]:
        """Set some attributes of each item, and keep its others."""
        answer = self._call("PATCH", "/items", {"items": list(items)})
        return cast("list[CatalogueItem]", answer["items"])

    def update_item(self, item_id: Id, /, **attributes: Any) -> CatalogueItem:
        return cast("CatalogueItem", self._call("PATCH", _path("items", item_id), attributes))

    def item(self, item_id: Id) -> CatalogueItem:
        return cast("CatalogueItem", self._call("GET", _path("items", item_id)))

    def search_items(
        self, text: str = "", limit: int | None = None, *, hidden: bool = False
    ) -> list[CatalogueItem]:
        """With `hidden`, only the items that are hidden."""
        query = {"q": text, "limit": limit, "hidden": hidden or None}
        answer = self._call("GET", "/items", query=query)
        return cast("list[CatalogueItem]", answer["items"])

    def delete_item(self, item_id: Id) -> None:
        self._call("DELETE", _path("items", item_id))

    def results(self, days: int | None = None, placement: str | None = None) -> Results:
        query = {"days": days, "placement": placement}
        return cast("Results", self._call("GET", "/results", query=query))

    def results_csv(self, days: int | None = None, placement: str | None = None) -> str:
        return str(self._call("GET", "/results.csv", query={"days": days, "placement": placement}))

    def start_experiment(
        self, version: str | None = None, **fields: Unpack[ExperimentFields]
    ) -> Report:
        body = {"version": version, **fields}
        return cast("Report", self._call("POST", "/experiment", body, repeat="if_unsent"))

    def stop_experiment(self, *, promote: bool = False, id: str | None = None) -> Report:
        body = {"promote": promote, "id": id}
        return cast("Report", self._call("POST", "/experiment/stop", body, repeat="if_unsent"))

    def experiment_report(self, lift: float | None = None) -> Report:
        return cast("Report", self._call("GET", "/experiment", query={"lift": lift}))

    def testable_versions(self) -> Versions:
        return cast("Versions", self._call("GET", "/experiment/versions"))

    def model(self) -> dict[str, Any]:
        return dict(self._call("GET", "/model"))

    def reload_model(self) -> dict[str, Any]:
        return dict(self._call("POST", "/model/reload", repeat="unless_slow"))

    def readiness(self) -> dict[str, Any]:
        return dict(self._call("GET", "/readyz"))


class PlacementCalls:
    def __init__(self, transport: Transport) -> None:
        self._call = transport.call

    def all(self) -> list[Placement]:
        return cast("list[Placement]", self._call("GET", "/placements")["placements"])

    def get(self, name: str) -> Placement:
        return cast("Placement", self._call("GET", _path("placements", name)))

    def revisions(self, name: str) -> list[Placement]:
        answer = self._call("GET", f"{_path('placements', name)}/revisions")
        return cast("list[Placement]", answer["revisions"])

    def save(
        self,
        name: str,
        placement: Mapping[str, Any] | None = None,
        /,
        **fields: Unpack[PlacementFields],
    ) -> SavedPlacement:
        body = {**(placement or {}), **fields}
        return cast("SavedPlacement", self._call("PUT", _path("placements", name), body))

    def delete(self, name: str, revision: int | None = None) -> Placement:
        path = _path("placements", name)
        return cast("Placement", self._call("DELETE", path, query={"revision": revision}))

    def preview(
        self, name: str, draft: Mapping[str, Any] | None = None, /, **request: Any
    ) -> Recommendation:
        body = {**(draft or {}), "request": _request(request)}
        return _recommendation(self._call("POST", f"{_path('placements', name)}/preview", body))


def _path(collection: str, name: Id) -> str:
    """Dots are escaped too, or an ID such as `..` would lead to another route."""
    if name is None or name == "":
        raise RequestError(f"{collection}: the ID is missing")
    return f"/{collection}/" + quote(str(name), safe="").replace(".", "%2E")


def _request(fields: Mapping[str, Any]) -> dict[str, Any]:
    if fields.get("history") is None:
        return dict(fields)
    return {**fields, "history": plain_events(fields["history"], EVENT_COLUMNS)}


def _receipt(answer: Mapping[str, Any]) -> Receipt:
    return Receipt(*(answer[name] for name in Receipt._fields))


def _recommendation(answer: Mapping[str, Any]) -> Recommendation:
    """A later service's new fields are ignored. A token's lists have no scores or sources."""
    items = [
        RankedItem(
            item["item_id"],
            item.get("score", 0.0),
            item.get("source"),
            item.get("attributes"),
            Reason(why["kind"], why.get("item_id")) if (why := item.get("reason")) else None,
        )
        for item in answer["items"]
    ]
    known = Recommendation.__dataclass_fields__.keys() - {"items"}
    return Recommendation(items, **{name: answer[name] for name in known & answer.keys()})
