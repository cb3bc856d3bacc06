"""The routes for operators: the model, the probes and the metrics."""

import asyncio
import os
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from tigon_models.counts.visits import Ties
from tigon_models.query import Mode
from tigon_models.ranker import Ranker
from tigon_service.api.access import Access
from tigon_service.api.answers import json_response
from tigon_service.api.spec import Routes
from tigon_service.errors import StoreState
from tigon_service.monitoring.metrics import CONTENT_TYPE
from tigon_service.serving.worker import Worker


@with_config(ConfigDict(extra="allow"))
class Model(TypedDict):
    """With the rest of the bundle's description, such as its metrics."""

    version: str
    recipe: str
    engine: str
    device: str
    modes: list[Mode]
    default_mode: Mode
    event_types: Annotated[list[str], Field(description="The commonest first.")]
    event_kinds: Annotated[dict[str, str], Field(description="What each of those types means.")]
    ties: Annotated[Ties, Field(description="What a history's events at one time are.")]
    items: int
    cold_items: int


class Health(TypedDict):
    status: Literal["ok"]


class Readiness(TypedDict):
    status: Literal["ready"]
    worker: Annotated[int, Field(description="The process ID of the worker that answered.")]
    model_version: str
    store: StoreState
    replica_lag_seconds: float
    counts_lag_seconds: float
    counted_events: Annotated[int, Field(description="In this worker, beyond the model's own.")]


def add_operation_routes(routes: Routes, worker: Worker, access: Access) -> None:
    add = partial(routes.add, tags=["Operate"])

    @add("GET", "/model", answer=Model)
    async def get_model() -> Response:
        """Describe the model being served, and where it runs."""
        return json_response(await asyncio.to_thread(_describe, worker.ranker))

    @add("POST", "/model/reload", answer=Model, errors=(409, 503))
    async def reload_model() -> Response:
        """Load the current version now. Other workers notice it within their polling interval."""
        return json_response(await worker.with_directory(lambda: _describe(worker.model.reload())))

    @add("GET", "/healthz", answer=Health)
    async def health() -> Response:
        """Answer while the process is alive."""
        return json_response({"status": "ok"})

    @add("GET", "/readyz", answer=Readiness)
    async def readiness() -> Response:
        """Answer once the model is warm. A store outage doesn't make a worker unready."""
        state: Readiness = {
            "status": "ready",
            "worker": os.getpid(),
            "model_version": worker.ranker.bundle.version,
            "store": worker.store_state,
            "replica_lag_seconds": round(worker.replica.lag, 3),
            "counts_lag_seconds": round(worker.feed.lag, 3),
            "counted_events": worker.feed.counted,
        }
        return json_response(state)

    @add("GET", "/metrics", response_class=PlainTextResponse)
    async def metrics(request: Request) -> Response:
        """Give Prometheus the metrics of all this server's workers."""
        await asyncio.to_thread(worker.refresh_gauges)
        with_earnings = access.allows("user", dict(request.scope["headers"]))
        text = await asyncio.to_thread(worker.metrics.render, with_earnings)
        return Response(text, media_type=CONTENT_TYPE)


def _describe(ranker: Ranker) -> dict[str, Any]:
    return ranker.bundle.describe() | {
        "engine": ranker.engine.name,
        "device": ranker.engine.device,
        "modes": ranker.modes,
        "default_mode": ranker.default_mode,
        "items": ranker.catalogue.item_count,
        "cold_items": ranker.catalogue.cold_count,
    }
