"""What a page can do with a token, and what it can't."""

import json
import time
from types import SimpleNamespace

import pytest

import tigon
from tests.support.shop import ok, refused
from tigon_models.errors import InputError
from tigon_service.api.browser import gate
from tigon_service.api.browser.rate_limit import RateLimit
from tigon_service.errors import RateLimited
from tigon_service.settings import read_settings

SHOP, PRINTER = "https://shop.example", "alder-plus-printer"
KEY, ADMIN, PAGE = {"Authorization": "Bearer r"}, {"Authorization": "Bearer a"}, {"Origin": SHOP}
SETTINGS = {"api_key": "r", "admin_key": "a", "browser_origins": "https://Shop.example:443/"}
HOME = {"placement": "home"}


def as_page(token):
    return PAGE | {"Authorization": f"Bearer {token['token']}"}


@pytest.fixture
def client(serve):
    """Ann's page."""
    client = serve(**SETTINGS, purchase_types="kauf")
    rules = {"k": 3, "explain": True, "boost": [{"filter": {"margn": 1}, "factor": 2}]}
    home = {
        "rules": rules | {"pin": [{"item_id": PRINTER, "position": 1}]},
        "attributes": ["title"],
    }
    ok(client.put("/placements/home", json=home, headers=ADMIN))
    client.headers |= as_page(ok(client.post("/tokens", json={"user_id": "ann"}, headers=KEY)))
    return client


def test_a_token_gets_stored_placements_with_the_listed_attributes_alone(client, serve):
    response = client.post("/recommend", json=HOME)
    assert response.headers["access-control-allow-origin"] == SHOP
    first = {"item_id": PRINTER, "attributes": {"title": "Alder Plus Printer"}}
    assert ok(response)["items"][0] == first | {"reason": {"kind": "suggested"}}
    assert ok(response)["warnings"] == []
    answers = [
        ok(client.post("/similar", json=HOME | {"item_id": PRINTER, "include_attributes": True})),
        ok(client.post("/together", json=HOME | {"item_ids": [PRINTER], "user_id": "ann"})),
        *ok(client.post("/recommend/batch?&", json={"requests": [HOME]}))["results"],
        ok(serve(**SETTINGS).post("/recommend", json=HOME, headers=client.headers)),
    ]
    assert [[list(it["attributes"]) for it in each["items"]] for each in answers] == [
        [["title"]] * 3
    ] * 4
    assert ok(client.get("/shown?user_id=ann", headers=ADMIN))["lists"]

    ok(client.put("/placements/bare", json={"rules": {"include_attributes": True}}, headers=ADMIN))
    bare = ok(client.post("/recommend", json={"placement": "bare"}))
    assert {name for item in bare["items"] for name in item} == {"item_id"}


def test_a_token_asks_for_nothing_else(client):
    ok(client.put("/placements/all", json={}, headers=ADMIN))
    others = [
        *({"placement": name} for name in (None, "all", "cart")),
        {"user_id": "bob"},
        {"history": []},
        {"now": "2030-01-01"},
        {"filter": {"price": {"lt": 5}}},
        {"boost": [{"filter": {"price": 5}, "factor": 9}]},
        {"max_per": {"brand": 1}},
        {"candidates": [PRINTER]},
        {"pin": [{"item_id": PRINTER, "position": 1}]},
        {"k": 101},
    ]
    for fields in others:
        (name,) = fields
        assert refused(client.post("/recommend", json=HOME | fields), 403).startswith(name)
        batch = client.post("/recommend/batch", json={"requests": [HOME, HOME | fields]})
        assert refused(batch, 403).startswith(f"requests[1].{name}")
    public = ("/healthz", "/readyz", "/metrics", "/client.js")
    lists = ("/recommend", "/recommend/batch", "/similar", "/together", "/events")
    for path, operations in ok(client.get("/openapi.json"))["paths"].items():
        for method in operations if path not in (*public, *lists) else ():
            refused(
                client.request(method, path.format(user_id="ann", item_id="a", name="home")), 403
            )


def test_a_token_sends_its_own_events_but_no_orders(client):
    def send(**fields):
        return client.post("/events", json={"events": [{"item_id": PRINTER} | fields]})

    for name in ("purchase", "Order Completed", "\uff22\uff35\uff39", "refund", "KAUF", "gekauft"):
        assert refused(send(event_type=name), 403).startswith("events[0].event_type")
    for fields in ({"value": 0}, {"order_id": "o"}, {"quantity": -1}, {"user_id": "bob"}):
        refused(send(**fields), 403)
        refused(send(event_type="view", **fields), 403)
    refused(client.post("/events", json={"events": [{"item_id": "a"}] * 51}), 422)
    refused(client.post("/events", json={"events": [3]}), 422)
    assert [ok(send(event_type="cart", event_id="e"))["recorded"] for _ in range(2)] == [1, 0]
    bought = {"user_id": "ann", "item_id": PRINTER, "timestamp": 10**9, "event_id": "e", "value": 9}
    assert ok(client.post("/events", json={"events": [bought]}, headers=KEY))["recorded"] == 1
    assert len(ok(client.get("/users/ann", headers=ADMIN))["events"]) == 2


def test_a_changed_expired_or_foreign_token_is_refused(client, serve, monkeypatch):
    bob = ok(client.post("/tokens", json={"user_id": "bob"}, headers=KEY))["token"]
    signature = client.headers["Authorization"].rpartition(".")[2]
    for token in (f"{bob.rpartition('.')[0]}.{signature}", "tigon1.", bob[:-1]):
        response = client.post("/recommend", json=HOME, headers=as_page({"token": token}))
        assert "not valid" in refused(response, 401)
        assert response.headers["access-control-allow-origin"] == SHOP
    rotated = serve(**SETTINGS | {"api_key": "new"})
    refused(rotated.post("/recommend", json=HOME, headers=client.headers), 401)
    foreign = client.post("/recommend", json=HOME, headers={"Origin": f"{SHOP}.evil.example"})
    refused(foreign, 403)
    assert "access-control-allow-origin" not in foreign.headers
    monkeypatch.setattr(gate, "time", SimpleNamespace(time=lambda: time.time() + 6 * 3600))
    assert "expired" in refused(client.post("/recommend", json=HOME), 401)


def test_only_a_listed_origin_gets_a_visitor_who_stays_until_a_login(serve):
    client = serve(**SETTINGS)
    refused(client.post("/tokens", json={}), 401)
    refused(client.post("/tokens", json={}, headers={"Origin": "https://other.example"}), 401)
    refused(client.post("/tokens", json={"user_id": "ann"}, headers=PAGE), 401)
    refused(client.post("/recommend", json={"history": []}, headers=PAGE), 401)
    assert client.options("/events", headers=PAGE).status_code == 204
    assert "access-control-allow-origin" not in client.options("/items", headers=PAGE).headers

    def renewed(token):
        return ok(client.post("/tokens", json={"renew": token["token"]}, headers=PAGE))["user_id"]

    visitor = ok(client.post("/tokens", headers=PAGE))
    assert renewed(visitor) == visitor["user_id"]
    ann = ok(client.post("/tokens", json={"user_id": "ann"}, headers=KEY))
    assert renewed(ann).startswith("visitor-")
    ok(client.post("/users/ann/merge", json={"from": visitor["user_id"]}, headers=KEY))
    assert renewed(visitor) not in ("ann", visitor["user_id"])


def test_python_and_the_command_give_tokens_that_the_service_takes(
    client, model_dir, run_tigon, monkeypatch
):
    monkeypatch.setenv("TIGON_API_KEY", "r")
    with tigon.Recommender.load(model_dir, follow=False) as recommender:
        tokens = recommender.token(7), json.loads(run_tigon("token", model_dir, 7).out)
    for token in tokens:
        ok(client.post("/recommend", json=HOME | {"user_id": 7}, headers=as_page(token)))


def test_tokens_and_their_minting_are_rate_limited(serve):
    client = serve(**SETTINGS, token_calls_per_minute=3, visitors_per_minute=1, trusted_proxies=1)

    def mint(hops):
        return client.post("/tokens", headers=PAGE | {"X-Forwarded-For": hops})

    first, second = ok(mint("192.0.2.1")), ok(mint("2001:db8::1"))
    for hops in ("198.51.100.7, 192.0.2.1:4711", "[2001:db8::2]:4711"):
        assert "TIGON_VISITORS_PER_MINUTE" in refused(mint(hops), 429)
    views = {"events": [{"item_id": PRINTER}] * 3}
    ok(client.post("/events", json=views, headers=as_page(first)))
    limited = client.post("/events", json=views, headers=as_page(first))
    assert refused(limited, 429) and int(limited.headers["retry-after"]) > 0
    ok(client.post("/events", json=views, headers=as_page(second)))


def test_a_bucket_refills_evenly_and_holds_one_minute():
    clock = SimpleNamespace(now=0)
    limit = RateLimit(6, "SETTING", lambda: clock.now)
    for clock.now, allowed in ((0, 6), (10, 1), (35, 2), (1000, 6)):
        limit.spend("ann", allowed)
        with pytest.raises(RateLimited):
            limit.spend("ann")


def test_settings_that_would_expose_the_service_are_refused():
    for origins in ("*", "shop.example", "https://*.example", "https://shop.example/cart"):
        with pytest.raises(InputError, match="TIGON_BROWSER_ORIGINS"):
            read_settings(model_dir="m", browser_origins=origins)
    settings = read_settings(model_dir="m", browser_origins=SHOP, host="0.0.0.0", admin_key="a")
    with pytest.raises(InputError, match="set TIGON_API_KEY"):
        settings.check_exposure()
