"""Requests that are far too large are refused within a cap on memory and CPU time."""

import json
import re

import psutil
import pytest

from benchmarks.item_memory import bytes_an_item
from tests.support.processes import Service
from tests.support.rough_clients import BODY_BYTES, capped, repeated
from tests.support.shop import ok, recommended, refused, register

START = '{"history": [], '


@pytest.fixture(scope="module")
def service(shop_model):
    with Service(shop_model) as running:
        recommended(running.client)
        yield running


@pytest.mark.parametrize(
    ("path", "parts", "named"),
    [
        ("/recommend", (START, '"x%d": 1', "}"), "x0: unknown field.*x1, x2, x3 and more"),
        ("/recommend", ('{"history": [', "{}", "]}"), "history"),
        ("/recommend", (START + '"filter": {"a": [', '"%d"', "]}}"), "TIGON_MAX_FILTER_VALUES"),
        ("/recommend", (START + '"filter": {', '"x%d": 1', "}}"), "TIGON_MAX_CONDITIONS"),
        ("/together", ('{"item_ids": [1], "boost": [{', '"x%d": 1', "}]}"), "boost"),
        ("/events", ('{"events": [{"item_id": 1, "timestamp": 1, ', '"x%d": 1', "}]}"), "x0"),
        ("/items", ('{"items": [{"item_id": 1, "a": [', "%d", "]}]}"), "TIGON_MAX_ITEM_BYTES"),
    ],
)
@pytest.mark.parametrize("blanks", [0, 2**20])
def test_a_huge_body_is_refused_briefly(service, path, parts, named, blanks):
    body = b" " * blanks + repeated(*parts, size=BODY_BYTES - blanks)
    with capped(service, megabytes=600, seconds=3):
        message = refused(service.client.post(path, content=body), 422)
    assert re.search(named, message)
    assert len(message) < 500


def test_a_body_that_starts_past_a_limit_is_parsed_no_further(service):
    body = repeated(START + '"filter": {', '"x%d": 1', " and no JSON from here on")
    assert "TIGON_MAX_CONDITIONS" in refused(service.client.post("/recommend", content=body), 422)


@pytest.mark.parametrize("shift", range(0, 70, 7))
def test_a_large_body_gets_the_answer_of_a_small_one_wherever_its_preview_ends(service, shift):
    item_id = recommended(service.client)[0]
    event = {"item_id": item_id, "timestamp": "2026-03-01T09:30:00Z", "quantity": 2}
    small = json.dumps({"history": [event] * 3, "now": 1_800_000_000})
    large = " " * (2**18 - 90 - shift) + small + " " * 2**19
    first, second = (ok(service.client.post("/recommend", content=it)) for it in (small, large))
    assert first["items"] == second["items"]


def test_a_filter_at_the_limits_is_served(service):
    conditions = {f"name-{n}": {"not": list(range(39))} for n in range(256)}
    with capped(service, megabytes=200, seconds=3):
        assert len(recommended(service.client, filter=conditions)) == 10


def test_a_huge_answer_is_refused_before_it_is_built(service):
    long = {"title": "Ink", "long": True, "notes": "x" * 30_000}
    register(service.client, *({"item_id": f"long-{number}"} | long for number in range(200)))
    request = {"history": [], "k": 200, "include_attributes": True, "filter": {"long": True}}
    with capped(service, megabytes=300, seconds=10):  # the answer would have 1.5 GB
        response = service.client.post("/recommend/batch", json={"requests": [request] * 256})
    assert "TIGON_MAX_ANSWER_BYTES" in refused(response, 422)
    assert len(ok(service.client.post("/recommend", json=request))["items"]) == 200


@pytest.mark.skipif(not psutil.LINUX, reason="other systems count memory differently")
def test_an_ordinary_item_takes_at_most_4_kb(shop_model):
    assert bytes_an_item(shop_model, 6000) < 4096
