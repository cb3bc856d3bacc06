"""The routes that show what lists earned, and that run experiments."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, TypeVar

from fastapi import Query, Request, Response

from tigon_models.bundle.experiment import ExperimentConflict
from tigon_models.errors import InputError, RequestError
from tigon_service.api import experiments
from tigon_service.api.answers import json_response
from tigon_service.api.bodies import read_body
from tigon_service.api.schemas import MAX_PLACEMENT_LENGTH
from tigon_service.api.spec import Routes
from tigon_service.connections.model_directory import last_seen
from tigon_service.results.placements import DAYS, MAX_DAYS, Results, read_results, results_csv
from tigon_service.results.report import LIFT, MAX_LIFT, MIN_LIFT, Report
from tigon_service.serving.worker import Worker

T = TypeVar("T")

_Days = Annotated[int, Query(ge=1, le=MAX_DAYS, description="In UTC, with today.")]
_Placement = Annotated[
    str | None, Query(min_length=1, max_length=MAX_PLACEMENT_LENGTH, description="By default, all.")
]


def add_result_routes(routes: Routes, worker: Worker) -> None:
    settings = worker.settings
    get = partial(routes.add, "GET", tags=["Results"])
    post = partial(routes.add, "POST", tags=["Results"], answer=Report, errors=(409, 503))

    @get("/results", answer=Results, errors=(422, 503))
    async def get_results(days: _Days = DAYS, placement: _Placement = None) -> Response:
        """Show what the last days' lists earned, by placement, by model version and by day."""
        found = worker.with_results(
            lambda it: read_results(it, last_seen(settings), days, placement)
        )
        return json_response(await found)

    @get("/results.csv", errors=(422, 503), response_class=Response)
    async def get_results_csv(days: _Days = DAYS, placement: _Placement = None) -> Response:
        """Give the same as a CSV, with a row for each day, placement and version."""
        text = await worker.with_results(lambda it: results_csv(it, days, placement))
        headers = {"Content-Disposition": "attachment; filename=results.csv"}
        return Response(text, headers=headers, media_type="text/csv")

    @get("/experiment", answer=Report, errors=(409, 422, 503))
    async def get_experiment(
        lift: Annotated[
            float, Query(ge=MIN_LIFT, le=MAX_LIFT, description="The smallest lift worth finding.")
        ] = LIFT,
    ) -> Response:
        """Report on the running experiment, or else on the last one."""
        return json_response(await worker.report(lift))

    @get("/experiment/versions", answer=experiments.Versions, errors=(409, 503))
    async def get_testable_versions() -> Response:
        """List the versions that can be tested against the current one."""
        return json_response(
            await worker.with_directory(partial(experiments.testable_versions, settings))
        )

    async def change(action: Callable[[], T]) -> tuple[T, Report]:
        worker.feed.check()  # or the change would be made, and its report then fail
        try:
            outcome = await worker.with_directory(action)
        except ExperimentConflict:
            raise
        except InputError as error:
            raise RequestError(str(error)) from None
        await worker.with_directory(worker.model.reload)
        return outcome, await worker.report(LIFT)

    @post("/experiment", body=experiments.START, example={"holdout": True, "placement": "example"})
    async def start_experiment(request: Request) -> Response:
        """Give a share of users another version, no lists, bestsellers or other rules."""
        body = await read_body(request, experiments.START, settings.max_body_bytes)
        start = partial(experiments.start, settings, body, lambda: worker.ranker)
        (_, warnings), report = await change(start)
        report["warnings"] += warnings
        return json_response(report)

    @post("/experiment/stop", body=experiments.STOP, example={"promote": False})
    async def stop_experiment(request: Request) -> Response:
        """End the running experiment. If it can't be promoted as asked, it goes on."""
        body = await read_body(request, experiments.STOP, settings.max_body_bytes)
        promote, only = bool(body.get("promote")), body.get("id")
        stop = partial(experiments.stop, settings, lambda: worker.placements)
        _, report = await change(lambda: stop(promote=promote, only=only))
        return json_response(report)
