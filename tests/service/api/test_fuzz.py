"""Any JSON in any field is answered, or refused with the documented error."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.processes import Service
from tests.support.shop import AFTER_PRINTER, INK, PRINTER, event, new_ink, refused
from tigon_models.catalogue.filters import OPERATORS

EXAMPLES = 120

names = st.sampled_from([*OPERATORS, "brand", "price", "categories", "price.x", "min", "max", ""])
scalars = (
    st.none()
    | st.booleans()
    | st.integers(-2, 12)
    | st.sampled_from([2**63, -(2**63), 10**400, 1e308, 5e-324, INK, "Alder", "a > b", "\ud800"])
    | st.floats()
    | st.text(max_size=5)
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3)
)
SELECTION = {
    "k": 3,
    "offset": 1,
    "exclude": [INK],
    "filter": {"price": {"gt": 1}, "brand": ["Alder"]},
    "boost": [{"filter": {"brand": "Alder"}, "factor": 2}],
    "pin": [{"item_id": INK, "position": 1}],
    "max_per": {"brand": 2},
    "new_item_share": {"min": 0, "max": 1},
    "diversity": 0.1,
    "explain": True,
    "placement": "home",
}
DETAILS = {"event_type": "view", "quantity": 1, "value": 2, "order_id": "A"}
BODIES = {
    "/recommend": AFTER_PRINTER | SELECTION | {"user_id": "u", "beam": 4, "only_seen": False},
    "/together": {"item_ids": [PRINTER]} | SELECTION,
    "/events": {"events": [event("u", recommendation_id="r1", **DETAILS)]},
    "/placements/home/preview": {
        "campaigns": [{"name": "a", "from": "2020-01-01", "until": 2 * 10**9, "rules": {"k": 2}}],
        "rules": {name: it for name, it in SELECTION.items() if name != "placement"},
        "request": AFTER_PRINTER | SELECTION,
    },
    "/items": {"items": [new_ink("fuzzed", hidden=False)]},
}


@pytest.fixture(scope="module")
def service(shop_model):
    with Service(shop_model) as running:
        yield running


@st.composite
def changed(draw, value):
    """Put any value in place of one of its parts."""
    if not isinstance(value, dict | list) or draw(st.integers(0, 9)) == 9:
        return draw(values)
    key = draw(st.sampled_from(list(value if isinstance(value, dict) else range(len(value)))))
    value = value.copy()
    value[key] = draw(changed(value[key]))
    return value


def check(response):
    if response.status_code != 200:
        assert refused(response, 404 if response.status_code == 404 else 422)
    assert all(type(item.get("score", 0.0)) is float for item in response.json().get("items", []))


@pytest.mark.parametrize("path", BODIES)
def test_any_field(service, path):
    @settings(max_examples=EXAMPLES)
    @given(changed(BODIES[path]))
    def send(body):
        check(service.client.post(path, content=json.dumps(body)))

    assert service.client.post(path, json=BODIES[path]).status_code == 200
    send()


def test_any_filter(service):
    @settings(max_examples=EXAMPLES)
    @given(st.dictionaries(names, values, max_size=3))
    def send(conditions):
        body = AFTER_PRINTER | {"filter": conditions, "max_per": dict.fromkeys(conditions, 1)}
        check(service.client.post("/recommend", content=json.dumps(body)))

    send()
