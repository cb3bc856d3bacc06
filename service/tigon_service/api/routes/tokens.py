"""The routes that give a page its token and its client."""

import asyncio
import time
from importlib.resources import files

from fastapi import Request, Response

from tigon_models.errors import RequestError
from tigon_service.api.answers import json_response
from tigon_service.api.bodies import read_body
from tigon_service.api.browser.confinement import MAX_BODY_BYTES
from tigon_service.api.browser.gate import IS_VISITOR, RENEWABLE_SECONDS, Gate
from tigon_service.api.browser.tokens import Token
from tigon_service.api.schemas import Schemas
from tigon_service.api.spec import Routes
from tigon_service.errors import ApiError, StoreError
from tigon_service.serving.worker import Worker

_SCRIPT_HEADERS = {"Cache-Control": "public, max-age=3600", "X-Content-Type-Options": "nosniff"}


class ScriptResponse(Response):
    media_type = "text/javascript"


def add_token_routes(routes: Routes, worker: Worker, schemas: Schemas, gate: Gate) -> None:
    script = files("tigon_service.api.browser").joinpath("client.js").read_bytes()

    async def returning_visitor(token: str) -> str | None:
        claims = await gate.read(token.encode(errors="replace"))
        if not claims or not claims.is_visitor or claims.expires + RENEWABLE_SECONDS < time.time():
            return None
        user_id = claims.user_id
        (stored,) = await worker.with_events(lambda it: it.histories([user_id], memberships=True))
        if stored is None:
            raise StoreError("a node of the store is down; retry")
        # After a login, the ID leads to the account, which only the shop's server may vouch for.
        return None if stored.membership and stored.membership.account_id != user_id else user_id

    @routes.add(
        "POST",
        "/tokens",
        tags=["Browsers"],
        answer=Token,
        body=schemas.token,
        example={"user_id": "u1"},
        errors=(429,),
    )
    async def create_token(request: Request) -> Response:
        """Give a token with which a page acts as one user. Without `user_id`, it is a visitor."""
        body = await read_body(request, schemas.token, MAX_BODY_BYTES, if_empty=b"{}")
        user_id, earlier = body.get("user_id"), body.get("renew")
        if user_id is not None and IS_VISITOR in request.scope:
            message = "user_id: only your server may name a user, with TIGON_API_KEY"
            raise ApiError(401, "unauthorized", message)
        if user_id is not None and earlier:
            raise RequestError("renew: only for a visitor; leave out user_id")
        visitor = await returning_visitor(earlier) if earlier else None
        answer = await asyncio.to_thread(
            gate.signer.issue, user_id or visitor, is_visitor=user_id is None
        )
        return json_response(answer, headers={"Cache-Control": "no-store"})

    @routes.add("GET", "/client.js", tags=["Browsers"], response_class=ScriptResponse)
    async def get_client_script() -> Response:
        """Give the script with which a page shows placements, and sends views and clicks."""
        return ScriptResponse(script, headers=_SCRIPT_HEADERS)
