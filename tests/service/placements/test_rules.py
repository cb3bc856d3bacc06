"""What stored rules do to a list."""

import pytest

from tests.support.shop import event, ok, record, refused, register
from tigon_service.api.queries import question_of
from tigon_service.placements.placement import content_of
from tigon_service.placements.rulebook import Rulebook

SOLD_OUT, PRINTER = "alder-basic-printer", "alder-plus-printer"
HISTORY = [{"item_id": PRINTER, "timestamp": "2026-02-01"}]
IN_STOCK = {"filter": {"in_stock": True}}
SPRING = {"name": "spring", "from": "2026-03-01", "until": "2026-03-08"}


def query(request, **placements):
    rulebook = Rulebook({name: content_of(fields) for name, fields in placements.items()})
    return question_of({"placement": "home"} | request, rulebook).query


def listed(client, path="/recommend", **fields):
    about = {"history": HISTORY} if path == "/recommend" else {}
    answer = ok(client.post(path, json=about | {"include_attributes": True} | fields))
    return {item["item_id"]: item["attributes"] for item in answer["items"]}


def test_a_single_value_goes_by_request_campaign_placement_and_all():
    everywhere = {"rules": {"k": 4, "diversity": 0.5}}
    home = {"rules": {"k": 3}, "campaigns": [{"name": "a", "from": 10**9, "rules": {"k": 2}}]}
    assert query({"k": 1}, home=home, all=everywhere).k == 1
    assert query({"k": None}, home=home, all=everywhere).k == 2
    assert query({"now": 10**9 - 1}, home=home, all=everywhere).k == 3
    assert query({"placement": "cart"}, home=home, all=everywhere).k == 4
    assert query({}, home=home, all=everywhere).diversity == 0.5
    assert query({"placement": None}, home=home).k == 10


def test_limits_add_up_to_the_strictest():
    stored = {"exclude": ["a"], "candidates": ["b", "c"], "max_per": {"brand": 2, "size": 1}}
    stored |= {"max_seen": 1, "exclude_bought_days": 30}
    asked = {"exclude": ["z"], "candidates": ["c", "d", "b"], "max_per": {"brand": 9, "kind": 3}}
    found = query(asked | {"max_seen": 5, "exclude_bought_days": 0}, home={"rules": stored})
    assert (found.exclude, found.candidates) == (["z", "a"], ["c", "b"])
    assert found.max_per == {"brand": 2, "size": 1, "kind": 3}
    assert (found.max_seen, found.exclude_bought_days) == (1, 30)
    assert query({"exclude": [], "max_per": {}}, home={"rules": stored}).exclude == ["a"]


def test_pins_that_collide_are_all_kept():
    def pins(**positions):
        return {"pin": [{"item_id": name, "position": at} for name, at in positions.items()]}

    found = query(pins(a=1, b=5), home={"rules": pins(b=3, c=1, d=2)})
    assert {pin.item_id: pin.position for pin in found.pin} == {"a": 1, "d": 2, "c": 3, "b": 5}


def test_buy_again_and_limits_on_seen_items_never_contradict():
    fresh, again = {"rules": {"exclude_seen": True, "max_seen": 0}}, {"rules": {"only_seen": True}}
    found = query({}, home=again, all=fresh)
    assert (found.only_seen, found.exclude_seen, found.max_seen) == (True, None, None)
    assert not query({"exclude_seen": True}, home=again).only_seen


def test_no_route_lifts_a_filter_of_all(client):
    assert SOLD_OUT in listed(client, k=1000)
    rules = IN_STOCK | {"mode": "dense", "beam": 3, "exclude_seen": False}
    ok(client.put("/placements/all", json={"rules": rules}))
    lifting = [
        {},
        {"filter": {}},
        {"filter": {"in_stock": [True, False]}},
        {"pin": [{"item_id": SOLD_OUT, "position": 1}]},
        {"boost": [{"filter": {"in_stock": False}, "factor": 1e9}]},
        {"candidates": [SOLD_OUT, "unknown", *listed(client)], "candidates_ranked": True},
        {"placement": "not stored"},
    ]
    routes = [("/recommend", {}), ("/recommend", {"history": []})]
    routes += [("/similar", {"item_id": PRINTER}), ("/together", {"item_ids": [PRINTER]})]
    for path, about in routes:
        for fields in lifting:
            items = listed(client, path, k=1000, **about, **fields)
            assert {(each or {}).get("in_stock") for each in items.values()} == {True}, fields
            assert "unknown" not in items
        assert not listed(client, path, **about, filter={"in_stock": False})
    batch = ok(client.post("/recommend/batch", json={"requests": [{"history": [], "k": 1000}]}))
    assert SOLD_OUT not in {item["item_id"] for item in batch["results"][0]["items"]}


def test_a_placement_gives_the_list_of_the_same_rules_in_a_request(client):
    rules = IN_STOCK | {"k": 6, "max_per": {"brand": 2}, "diversity": 0.3}
    rules |= {"boost": [{"filter": {"price": {"lt": 20}}, "factor": 3}]}
    sent = list(listed(client, **rules))
    ok(client.put("/placements/home", json={"rules": rules}))
    assert list(listed(client, placement="home")) == sent != list(listed(client, k=6))


def test_a_field_of_recommend_alone_leaves_the_other_routes_whole(client):
    record(client, event("ann", PRINTER, event_type="purchase"))
    ok(client.put("/placements/again", json={"rules": {"only_seen": True, "k": 3}}))
    assert list(listed(client, placement="again", user_id="ann", history=None)) == [PRINTER]
    assert len(listed(client, "/similar", placement="again", user_id="ann", item_id=PRINTER)) == 3


def test_a_campaign_is_live_from_its_start_to_just_before_its_end(client):
    register(client, {"item_id": "x", "title": "Spring offer"})
    pin = {"pin": [{"item_id": "x", "position": 1}]}
    ok(client.put("/placements/home", json={"campaigns": [SPRING | {"rules": pin}]}))
    times = "2026-02-28T23:59:59", "2026-03-01", "2026-03-07T23:59:59", "2026-03-08"
    firsts = [next(iter(listed(client, placement="home", now=now))) == "x" for now in times]
    assert firsts == [False, True, True, False]


def test_a_warning_names_the_stored_rule(client):
    rules = {"filter": {"brnd": {"not": "x"}}, "pin": [{"item_id": "gone", "position": 1}]}
    saved = ok(client.put("/placements/home", json={"rules": rules, "attributes": ["titel"]}))
    fields = [warning.partition(":")[0] for warning in saved["warnings"]]
    assert fields == ["rules.filter.brnd", "rules.pin[0]", "attributes.titel"]
    answer = ok(client.post("/recommend", json={"history": [], "placement": "home"}))
    assert [each[:24] for each in answer["warnings"]] == [
        "placement 'home': filter",
        "placement 'home': pin[0]",
    ]


def test_bad_placements_are_refused_by_their_field(client):
    twice = [{"item_id": name, "position": 1} for name in (PRINTER, SOLD_OUT)]
    bad = {
        "rules.k:": {"rules": {"k": 0}},
        "rules.user_id:": {"rules": {"user_id": "ann"}},
        "rules.now:": {"rules": {"now": "2026-03-01"}},
        "rules.filter.price": {"rules": {"filter": {"price": {"below": 3}}}},
        "rules.predict:": {"rules": {"predict": "dance"}},
        "campaigns[0].rules.pin[1].position:": {"campaigns": [SPRING | {"rules": {"pin": twice}}]},
        "campaigns[0].from:": {"campaigns": [SPRING | {"from": "1 March"}]},
        "campaigns[0]: `until`": {"campaigns": [SPRING | {"until": "2026-03-01"}]},
        "campaigns: two": {"campaigns": [SPRING, SPRING]},
        "campaigns: at most 32": {"campaigns": [{"name": str(n)} for n in range(33)]},
        "k: unknown field": {"k": 3},
    }
    for field, body in bad.items():
        assert refused(client.put("/placements/home", json=body), 422).startswith(field)
    assert refused(client.put("/placements/home%20", json={}), 422).startswith("name:")
    assert ok(client.get("/placements")) == {"placements": []}


@pytest.mark.parametrize("about", [{"user_id": "ann"}, {"item_id": PRINTER}])
def test_a_preview_follows_the_draft_and_leaves_no_trace(client, about):
    ok(client.put("/placements/all", json={"rules": IN_STOCK}))
    ok(client.put("/placements/home", json={"rules": {"k": 1}}))
    draft = {"rules": {"k": 2}, "campaigns": [SPRING | {"rules": {"k": 1000}}]}

    def preview(now):
        body = draft | {"request": about | {"now": now}}
        answer = ok(client.post("/placements/home/preview", json=body))
        return [item["item_id"] for item in answer["items"]], answer["live_campaigns"]

    (before, none), (during, live) = preview("2026-02-01"), preview("2026-03-02")
    assert (len(before), none, live) == (2, [], ["spring"])
    assert len(during) > 2 and SOLD_OUT not in during
    assert ok(client.get("/placements/home"))["rules"] == {"k": 1}
    assert ok(client.get("/results"))["placements"] == []
    assert ok(client.get("/shown?user_id=ann"))["lists"] == []
