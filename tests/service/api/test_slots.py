"""The manual's request for each slot, as it stands there."""

import json
import re
from pathlib import Path

import pytest

from tests.support.shop import INK, PRINTER, event, ok, record, refused

PAGE = (Path(__file__).parents[3] / "docs" / "slots.md").read_text()
REQUESTS = re.findall(r"## ([^\n]+).*?curl localhost:8000(\S+) --json '(.*?)'", PAGE, re.DOTALL)


def test_every_section_has_a_request():
    assert len(REQUESTS) == PAGE.count("\n## ") > 5


@pytest.mark.parametrize(("slot", "route", "text"), REQUESTS, ids=[each[0] for each in REQUESTS])
def test_it_fills_its_slot_without_a_warning(client, slot, route, text):
    record(client, *(event("ann", item_id, event_type="purchase") for item_id in (PRINTER, INK)))
    body = json.loads(text)
    answer = ok(client.post(route, json=body))
    for asked, found in zip(
        body.get("requests", [body]), answer.get("results", [answer]), strict=True
    ):
        assert len(found["items"]) == asked["k"]
        assert found["warnings"] == found["unknown_items"] == []
        assert all(("reason" in item) == ("explain" in asked) for item in found["items"])


def test_together_leaves_out_the_cart_and_names_what_it_does_not_know(client):
    answer = ok(client.post("/together", json={"item_ids": [PRINTER, "?", INK], "k": 1000}))
    assert {PRINTER, INK}.isdisjoint(item["item_id"] for item in answer["items"])
    assert answer["unknown_items"] == ["?"]
    assert "item_ids" in refused(client.post("/together", json={"item_ids": ["?"]}), 404)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("boost", [{"filter": {"brand": "Alder"}, "factor": 2}] * 33),
        ("boost", [{"filter": {"brand": "Alder"}, "factor": 0}]),
        ("pin", [{"item_id": str(place), "position": place + 1} for place in range(101)]),
        ("pin", [{"item_id": INK, "position": 0}]),
        ("max_per", {"brand": 0}),
        ("offset", -1),
        ("offset", 10_001),
    ],
)
def test_a_rule_out_of_bounds_is_refused(client, field, value):
    assert field in refused(client.post("/similar", json={"item_id": PRINTER, field: value}), 422)
