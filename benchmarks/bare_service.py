"""The throughput baseline: a FastAPI route that parses the same body and does nothing."""

from fastapi import FastAPI, Response
from pydantic import BaseModel

app = FastAPI()


class Event(BaseModel):
    item_id: str
    timestamp: int


class Body(BaseModel):
    history: list[Event]
    k: int = 10


@app.post("/recommend")
async def recommend(body: Body) -> Response:
    return Response(b"{}", media_type="application/json")
