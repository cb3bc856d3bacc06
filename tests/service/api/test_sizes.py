"""Requests that are far too large are refused within a cap on memory and CPU time."""

import re

import psutil
import pytest

from benchmarks.item_memory import bytes_an_item
from tests.support.processes import Service
from tests.support.rough_clients import capped, repeated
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
def test_a_huge_body_is_refused_briefly(service, path, parts, named):
    body = repeated(*parts)
    with capped(service, megabytes=600, seconds=3):
        message = refused(service.client.post(path, content=body), 422)
    assert re.search(named, message)
    assert len(message) < 500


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
    assert bytes_an_item(shop_model, 4000) < 4096
