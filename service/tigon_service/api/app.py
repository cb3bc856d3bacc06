"""Puts the routes together."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any, NoReturn

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.errors import ServerErrorMiddleware
from starlette.types import ASGIApp

from tigon_service.api.access import Access
from tigon_service.api.bodies import invalid
from tigon_service.api.browser.gate import Gate
from tigon_service.api.middleware import RequestMiddleware
from tigon_service.api.reference import add_reference_routes
from tigon_service.api.routes.events import add_event_routes
from tigon_service.api.routes.items import add_item_routes
from tigon_service.api.routes.operations import add_operation_routes
from tigon_service.api.routes.placements import add_placement_routes
from tigon_service.api.routes.ranking import add_ranking_routes
from tigon_service.api.routes.results import add_result_routes
from tigon_service.api.routes.shown import add_shown_routes
from tigon_service.api.routes.tokens import add_token_routes
from tigon_service.api.schemas import build_schemas
from tigon_service.api.spec import Routes
from tigon_service.dashboard.routes import add_dashboard_routes
from tigon_service.serving.worker import Worker


class _App(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        """Leave every error to the middleware, which gives them one shape."""
        stack = super().build_middleware_stack()
        return stack.app if isinstance(stack, ServerErrorMiddleware) else stack


def create_app(worker: Worker, on_started: Callable[[], None] = lambda: None) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with worker.running():
            on_started()
            yield

    app = _App(
        title="Tigon",
        summary="Recommends the next items for a user, or for a history of timed events.",
        version=version("tigon"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: _pass_on, RequestValidationError: _pass_on},
    )
    routes, schemas = Routes(app), build_schemas(worker.settings)
    access, gate = Access(worker.settings), Gate(worker.settings, worker.placements)
    direct, preview = add_ranking_routes(routes, worker, schemas, access, gate)
    direct |= add_event_routes(routes, worker, schemas, gate)
    direct |= add_shown_routes(routes, worker, schemas)
    add_item_routes(routes, worker, schemas)
    add_placement_routes(routes, worker, schemas, preview)
    add_token_routes(routes, worker, schemas, gate)
    add_result_routes(routes, worker)
    add_operation_routes(routes, worker, access)
    add_dashboard_routes(app)
    add_reference_routes(app)
    routes.complete_spec(lambda: worker.ranker.catalogue)
    return RequestMiddleware(app, worker, access, gate, direct)


async def _pass_on(request: Request, error: Exception) -> NoReturn:
    if isinstance(error, RequestValidationError):
        problem: Any = error.errors()[0]
        raise invalid(problem | {"loc": problem["loc"][1:]})  # without "query" or "path"
    raise error
