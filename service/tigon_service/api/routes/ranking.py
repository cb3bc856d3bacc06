"""The routes that answer with ranked lists."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

from fastapi import Request, Response
from pydantic import TypeAdapter

from tigon_models.errors import RequestError
from tigon_models.event_warnings import history_warnings
from tigon_models.query import Recommendation
from tigon_service.api.access import Access
from tigon_service.api.answers import (
    BatchResults,
    Recommendations,
    json_response,
    show_recommendation,
)
from tigon_service.api.bodies import LONG_HISTORY_BYTES, checked, read_body, until_gone
from tigon_service.api.browser import confinement
from tigon_service.api.browser.gate import TOKEN_USER, Gate
from tigon_service.api.middleware import Handler
from tigon_service.api.queries import question_of, treated
from tigon_service.api.routes.placements import Previewer
from tigon_service.api.schemas import Schemas
from tigon_service.api.sizes import check_answer_size
from tigon_service.api.spec import Routes
from tigon_service.events.joining import join_history
from tigon_service.monitoring.metrics import DASHBOARD_PLACEMENT
from tigon_service.placements.rulebook import Rulebook
from tigon_service.results.enrolment import Assignment, assign
from tigon_service.serving.pages import Pages
from tigon_service.serving.questions import Answer
from tigon_service.serving.worker import Worker

_EXAMPLE = {"history": [{"item_id": "B004756YJA", "timestamp": "2026-03-01T09:30:00Z"}], "k": 10}


def add_ranking_routes(
    routes: Routes, worker: Worker, schemas: Schemas, access: Access, gate: Gate
) -> tuple[dict[str, Handler], Previewer]:
    """Return the handlers by path, for the middleware to call directly, and that of previews."""
    arms, max_bytes = worker.arms, worker.settings.max_body_bytes
    check_size = partial(check_answer_size, limits=worker.settings)
    post = partial(routes.add, "POST", tags=["Recommend"], answer=Recommendations)

    async def read(request: Request, schema: TypeAdapter[Any]) -> Any:
        arms.check_room()  # under overload, don't even parse
        return await read_body(request, schema, max_bytes, on_loop=LONG_HISTORY_BYTES)

    async def one_list(request: Request, schema: TypeAdapter[Any]) -> Response:
        if TOKEN_USER in request.scope:
            return json_response((await for_token(request, schema))[0])
        return json_response(_shown((await answer(request, [await read(request, schema)]))[0]))

    async def for_token(request: Request, schema: TypeAdapter[Any]) -> list[dict[str, Any]]:
        arms.check_room()
        user_id, field = request.scope[TOKEN_USER], "requests" if schema is schemas.batch else None
        sent = await read_body(request, confinement.ANY_JSON, confinement.MAX_BODY_BYTES)
        whole = checked(schema, confinement.with_user(sent, user_id, field), strict=True)
        rulebook = worker.placements.rulebook
        bodies = [
            confinement.own_request(body, user_id, rulebook, f"{field}[{n}]." if field else "")
            for n, body in enumerate(whole[field] if field else [whole])
        ]
        gate.calls.spend(user_id, max(len(bodies) - 1, 0))
        return [
            confinement.visible(each, rulebook.attributes(body["placement"]))
            for body, each in zip(bodies, await answer(request, bodies), strict=True)
        ]

    async def preview(request: Request, body: dict[str, Any], draft: Rulebook) -> Recommendations:
        return _shown((await answer(request, [body], draft))[0])

    async def answer(
        request: Request, bodies: Sequence[dict[str, Any]], draft: Rulebook | None = None
    ) -> list[Answer]:
        with Pages(worker.feed.recorder) as pages:
            return await rank(request, bodies, pages, draft)

    async def rank(
        request: Request, bodies: Sequence[Any], pages: Pages, draft: Rulebook | None
    ) -> list[Answer]:
        rulebook, scheme = draft or worker.placements.rulebook, worker.ranker.bundle.manifest.events
        questions = [question_of(body, rulebook) for body in bodies]
        warnings = [history_warnings(question.query, scheme) for question in questions]
        for question in questions:
            question.query.parses_attributes = False
            if draft:  # it has its rules by now, and must not pass for traffic
                question.query.placement = DASHBOARD_PLACEMENT
        users = {place: id_ for place, body in enumerate(bodies) if (id_ := body.get("user_id"))}
        assigned: dict[int, Assignment] = {}
        if users:
            experiment = None if draft else worker.model.served.experiment
            if TOKEN_USER not in request.scope:
                access.check("user", dict(request.scope["headers"]))
            reads = {
                place: worker.histories.read(id_, pages.ask(place, id_, questions[place].query))
                for place, id_ in users.items()
            }
            arms.awaiting_histories += 1
            try:
                for place, read in reads.items():
                    stored, question = await read, questions[place]
                    if experiment and (
                        arm := assign(experiment, users[place], question.query, stored)
                    ):
                        assigned[place] = arm
                        questions[place] = treated(question, arm, bodies[place], rulebook)
                    warnings[place] += join_history(questions[place].query, stored)
                    lists = None if stored is None else stored.lists
                    if lists and lists.pending and worker.feed.recorder.is_awaited(lists):
                        lists = await worker.settled(users[place], lists)
                    pages.join(place, questions[place], lists)
            finally:
                arms.awaiting_histories -= 1
        answers = await arms.answer(questions, assigned, partial(until_gone, request), check_size)
        for recommendation, found in zip(answers, warnings, strict=True):
            if found and isinstance(recommendation, Recommendation):
                recommendation.warnings += found
        if users:
            pages.note(questions, answers)
        return answers

    @post("/recommend", body=schemas.recommend, example=_EXAMPLE, errors=(403, 503))
    async def recommend(request: Request) -> Response:
        """Rank the next items for a user or a history. Unknown items are skipped and listed."""
        return await one_list(request, schemas.recommend)

    @post(
        "/recommend/batch",
        body=schemas.batch,
        example={"requests": [_EXAMPLE]},
        answer=BatchResults,
        errors=(403, 503),
    )
    async def recommend_batch(request: Request) -> Response:
        """Answer several requests. If one is invalid, the error names it and none is answered."""
        if TOKEN_USER in request.scope:
            return json_response({"results": await for_token(request, schemas.batch)})
        bodies = (await read(request, schemas.batch))["requests"]
        return await asyncio.to_thread(_batch_response, await answer(request, bodies))

    @post("/similar", body=schemas.similar, example={"item_id": "B004756YJA"}, errors=(403, 404))
    async def similar(request: Request) -> Response:
        """Rank the items nearest to one item, which is left out with its variants."""
        return await one_list(request, schemas.similar)

    @post(
        "/together", body=schemas.together, example={"item_ids": ["B004756YJA"]}, errors=(403, 404)
    )
    async def together(request: Request) -> Response:
        """Rank what is bought with a product or a cart, whose own items are left out."""
        return await one_list(request, schemas.together)

    direct: dict[str, Handler] = {
        "/recommend": recommend,
        "/recommend/batch": recommend_batch,
        "/similar": similar,
        "/together": together,
    }
    return direct, preview


def _shown(answer: Answer, place: str = "") -> Recommendations:
    if isinstance(answer, RequestError):
        raise RequestError(f"{place}{answer}", code=answer.code)
    return show_recommendation(answer)


def _batch_response(answers: list[Answer]) -> Response:
    results = [_shown(answer, f"requests[{index}].") for index, answer in enumerate(answers)]
    return json_response({"results": results})
