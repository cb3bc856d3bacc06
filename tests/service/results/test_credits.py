"""Events that quote a list's ID are credited to its placement and version."""

import json

import pytest

import tigon
from tests.support.processes import RedisServer, Service, wait_until
from tests.support.shop import AFTER_PRINTER, INK, PRINTER, event, ok, record
from tigon_service.results.ids import Origin, make_id, parse_id


def serve(client, placement, route="/recommend", body=AFTER_PRINTER):
    return ok(client.post(route, json=body | {"placement": placement}))


def earned(client, placement):
    rows = ok(client.get("/results"))["results"]
    return next((row for row in rows if row["placement"] == placement), {})


@pytest.fixture(params=["sqlite", "redis"])
def settings(request):
    if request.param == "sqlite":
        return {}
    return {"store": request.getfixturevalue(f"{request.param}_url")}


def test_clicks_purchases_and_returns_are_credited_once_and_outlast_a_restart(shop_model, settings):
    with Service(shop_model, **settings) as service:
        client = service.client
        answers = [
            serve(client, "cart"),
            serve(client, "cart", "/similar", {"item_id": PRINTER}),
            serve(client, "cart", "/together", {"item_ids": [PRINTER]}),
            serve(client, "cart"),
        ]
        assert len({answer["recommendation_id"] for answer in answers}) == 4
        quoted = {"recommendation_id": answers[1]["recommendation_id"]}
        events = [
            event("ann", INK, 0, event_type="View", **quoted),
            event("ann", INK, 1, event_type="cart", **quoted),
            event("ann", INK, 2, event_type="purchase", value=30, **quoted),
            event("ann", INK, 3, event_type="purchase", value=10, quantity=-1, **quoted),
            event("ann", INK, 4, event_type="purchase", value=99),
        ]
        assert record(client, *events)["recorded"] == record(client, *events)["duplicates"] == 5
        assert service.metric("tigon_credited_events_total", placement="cart", kind="click") == 1
        assert service.stop() == 0
        row = earned(service.start().client, "cart")
    assert row == {
        "placement": "cart",
        "model_version": answers[0]["model_version"],
        "current": True,
        "lists": 4,
        "clicks": 1,
        "carts": 1,
        "purchases": 1,
        "orders": 1,
        "returns": 1,
        "other_events": 2,
        "value": 20,
        "clicks_per_list": 0.25,
        "purchases_per_list": 0.25,
        "value_per_list": 5,
    }


def test_lists_are_served_without_the_store_and_counted_when_it_is_back(
    shop_model, needs_redis, tmp_path
):
    with (
        RedisServer(tmp_path) as redis_server,
        Service(shop_model, store=redis_server.url) as service,
    ):
        redis_server.kill()
        for _ in range(3):
            assert serve(service.client, "home")["items"]
        redis_server.start()
        wait_until(lambda: service.client.get("/results").status_code == 200)
        wait_until(lambda: earned(service.client, "home").get("lists") == 3)


def test_an_event_with_a_foreign_id_is_kept_and_warned_of(client):
    whole = serve(client, "mail")["recommendation_id"]
    elsewhere = make_id(parse_id(whole)._replace(version="19990101-000000"))
    for second, quoted in enumerate([whole[:-1], "abc", elsewhere]):
        receipt = record(client, event("bo", INK, second, recommendation_id=quoted))
        assert receipt["recorded"] == 1
        assert "credited to no list" in receipt["warnings"][0]
    assert earned(client, "mail")["clicks"] == 0


def test_placement_names_are_bounded_before_they_become_labels(shop_model):
    with Service(shop_model, max_placements=2) as service:
        warnings = [serve(service.client, name)["warnings"] for name in ("a\tb", *"abcda")]
        assert list(map(bool, warnings)) == [True, False, False, True, True, False]
        assert "TIGON_MAX_PLACEMENTS" in warnings[3][0]
        assert {each.labels.get("placement") for each in service.samples()} <= {
            *(None, "a", "b", "other", "none")
        }
        assert earned(service.client, "other")["lists"] == 3


@pytest.mark.parametrize("placement", ["home", "首页 / a.b", "x" * 96])
def test_an_id_carries_its_origin_and_is_safe_in_a_url(placement):
    origin = Origin("20260301-101500", placement, 20_000, "0a1b2c3d", 2047)
    assert parse_id(text := make_id(origin)) == origin
    assert len(text) <= 256
    assert text.replace(".", "").replace("-", "").replace("_", "").isalnum()


def test_python_and_the_command_show_the_same_results(shop_model, tmp_path, run_tigon):
    store = str(tmp_path / "store.sqlite")
    with tigon.Recommender.load(shop_model, store=store) as recommender:
        answer = recommender.together([PRINTER], placement="cart")
        recommender.record([event("cy", INK, value=8, recommendation_id=answer.recommendation_id)])
        results = recommender.results()
    assert [(row["lists"], row["purchases"], row["value"]) for row in results["results"]] == [
        (1, 1, 8)
    ]
    assert json.loads(run_tigon("results", shop_model, "--store", store, "--json").out) == results
    assert "cart" in run_tigon("results", shop_model, "--store", store).out
