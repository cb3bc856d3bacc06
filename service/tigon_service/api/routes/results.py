"""The routes that show what lists earned."""

from functools import partial
from typing import Annotated

from fastapi import Query, Response

from tigon_service.api.answers import json_response
from tigon_service.api.spec import Routes
from tigon_service.results.placements import DAYS, MAX_DAYS, Results, read_results
from tigon_service.results.report import LIFT, MAX_LIFT, MIN_LIFT, Report, read_report
from tigon_service.serving.worker import Worker


def add_result_routes(routes: Routes, worker: Worker) -> None:
    add = partial(routes.add, "GET", tags=["Results"])

    @add("/results", answer=Results, errors=(422, 503))
    async def get_results(
        days: Annotated[int, Query(ge=1, le=MAX_DAYS, description="In UTC, with today.")] = DAYS,
    ) -> Response:
        """Show what the last days' lists earned, by placement and model version."""
        return json_response(await worker.with_results(lambda it: read_results(it, days)))

    @add("/experiment", answer=Report, errors=(409, 422, 503))
    async def get_experiment(
        lift: Annotated[
            float, Query(ge=MIN_LIFT, le=MAX_LIFT, description="The smallest lift worth finding.")
        ] = LIFT,
    ) -> Response:
        """Report on the running experiment, or else on the last one."""
        directory = worker.settings.model_dir
        return json_response(await worker.with_results(lambda it: read_report(it, directory, lift)))
