"""Results count each real event once, by its kind, and nothing else."""

import pytest

import tigon
from tests.support.processes import Service
from tests.support.shop import INK, PRINTER, add_version, event, ok, record
from tigon_models.bundle.experiment import start_experiment
from tigon_models.kinds import Kind


@pytest.fixture(scope="module")
def recommender(shop_model, tmp_path_factory):
    store = str(tmp_path_factory.mktemp("results") / "store")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIGON_PURCHASE_TYPES", "Kauf, abo")
        patch.setenv("TIGON_CLICK_TYPES", "pv")
        loaded = tigon.Recommender.load(shop_model, store=store, follow=False)
    with loaded:
        yield loaded


@pytest.fixture
def earned(recommender, request):
    """Send each call's events for a list of this test, and return what the list has earned."""
    name = request.node.name[-90:]
    quoted = recommender.together([PRINTER], placement=name).recommendation_id

    def send(*calls):
        for call in calls:
            own = {"recommendation_id": quoted}
            recommender.record([event(name, INK, **own | fields) for fields in call])
        (row,) = (row for row in recommender.results()["results"] if row["placement"] == name)
        return row["clicks"], row["purchases"], row["other_events"], row["value"]

    return send


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"event_type": "purchased", "value": 8}, (0, 1, 0, 8)),
        ({"event_type": "checkout", "value": 8}, (0, 1, 0, 8)),
        ({"event_type": "Order Completed", "value": 8}, (0, 1, 0, 8)),
        ({"event_type": "KAUF", "value": 8}, (0, 1, 0, 8)),
        ({"order_id": "A1"}, (0, 1, 0, 0)),
        ({"value": 8}, (0, 1, 0, 8)),
        ({}, (1, 0, 0, 0)),
        ({"event_type": "select_item", "value": 8}, (1, 0, 0, 0)),
        ({"event_type": "pv"}, (1, 0, 0, 0)),
        ({"event_type": "dislike"}, (0, 0, 1, 0)),
        ({"rating": 1}, (0, 0, 1, 0)),
        ({"event_type": "impression"}, (0, 0, 0, 0)),
        ({"event_type": "never heard of"}, (0, 0, 1, 0)),
        ({"event_type": "refund", "value": 8}, (0, 0, 1, -8)),
    ],
)
def test_an_event_counts_once_by_its_kind(earned, fields, expected):
    assert earned([fields], [fields]) == expected


def test_the_added_names_are_the_rankers_too(recommender):
    kinds = recommender.ranker.bundle.manifest.events.kinds
    names = "abo", "pv", "buy"
    assert list(map(kinds.of_type, names)) == [Kind.PURCHASE, Kind.VIEW, Kind.PURCHASE]


def test_a_refund_finds_its_purchases_list_and_value(earned):
    def refund(seconds, **fields):
        return {"event_type": "refund", "recommendation_id": None, "seconds": seconds} | fields

    bought = {"event_type": "purchase", "quantity": 4, "value": 40, "order_id": "A"}
    elsewhere = bought | {"order_id": "B", "seconds": 1, "recommendation_id": None}
    one = refund(2, quantity=1, order_id="A")
    assert earned([bought, elsewhere, one], [one])[-1] == 30
    assert earned([refund(3, order_id="B")])[-1] == 30
    assert earned([refund(4, value=5)])[-1] == 25
    assert earned([refund(5)], [refund(6)])[-1] == 0


@pytest.mark.parametrize("order_id", ["A1", None])
def test_three_lines_are_one_order_in_however_many_calls(recommender, order_id):
    name = f"order {order_id}"
    quoted = {"recommendation_id": recommender.together([INK], placement=name).recommendation_id}
    lines = [event(name, item, value=5, order_id=order_id, **quoted) for item in "abc"]
    for call in (lines[:2], lines, [event(name, "a", 60, value=5, order_id="A2", **quoted)]):
        recommender.record(call)
    (row,) = (row for row in recommender.results()["results"] if row["placement"] == name)
    assert (row["purchases"], row["orders"], row["value"]) == (4, 2, 20)


def test_three_anonymous_visitors_are_three_clicks(recommender):
    lists = [recommender.together([PRINTER], placement="anonymous") for _ in range(3)]
    clicks = [event(None, INK, recommendation_id=each.recommendation_id) for each in lists]
    for click in clicks * 2:
        recommender.record([click])
    rows = recommender.results()["results"]
    assert [row["clicks"] for row in rows if row["placement"] == "anonymous"] == [3]


def test_the_dashboard_enters_neither_results_nor_an_experiment(model_dir):
    start_experiment(model_dir, add_version(model_dir), 0.5)
    with Service(model_dir) as service:
        client = service.client
        for placement in ("tigon-dashboard", "tigon-test-traffic", "home"):
            body = {"user_id": placement, "placement": placement}
            quoted = ok(client.post("/recommend", json=body))["recommendation_id"]
            assert not record(client, event(placement, recommendation_id=quoted))["warnings"]
        assert [row["placement"] for row in ok(client.get("/results"))["results"]] == ["home"]
        arms = ok(client.get("/experiment"))["arms"]
    assert [sum(arm[name] for arm in arms) for name in ("users", "lists", "clicks")] == [1, 1, 1]
