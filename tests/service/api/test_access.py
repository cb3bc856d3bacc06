"""Keys, and what is allowed without them."""

import pytest

from tests.support.processes import Service
from tests.support.shop import INK, refused
from tigon_models.errors import InputError
from tigon_service.api.access import Access
from tigon_service.errors import ApiError
from tigon_service.settings import Settings

READER, ADMIN, WRONG = "reader-key-for-tests", "admin-key-for-tests", "wrong-key-for-tests"
PUBLIC = {"/healthz", "/readyz", "/metrics", "/client.js"}
READING_POSTS = {"/recommend", "/recommend/batch", "/similar", "/together"}
EITHER_KEY = {*READING_POSTS, "/events", "/shown", "/tokens", "/users/{user_id}/merge"}
ABOUT_A_USER = {"/users/{user_id}", "/shown"}


def bearer(key):
    return {"Authorization": f"Bearer {key}"} if key else {}


def test_every_route_asks_for_its_key_and_no_key_is_logged(shop_model):
    with Service(shop_model, "--access-log", api_key=READER, admin_key=ADMIN) as service:
        paths = service.client.get("/openapi.json").json()["paths"]
        assert paths.keys() > PUBLIC | READING_POSTS
        for path, method in [(name, verb) for name, verbs in paths.items() for verb in verbs]:
            filled = path.format(item_id="x", user_id="x", name="x")
            responses = [
                service.client.request(method, filled, headers=bearer(key))
                for key in (None, WRONG, READER, ADMIN)
            ]
            denials = [r.status_code if r.status_code in (401, 403) else 0 for r in responses]
            if path in PUBLIC:
                assert denials == [0, 0, 0, 0], path
                continue
            is_read = path not in ABOUT_A_USER if method == "get" else path in EITHER_KEY
            assert denials == [401, 401, 0 if is_read else 403, 0], (method, path)
            assert refused(responses[0], 401).startswith("Authorization")
            assert responses[0].headers["www-authenticate"] == "Bearer"
        assert "unauthorized" in service.log()
        assert "key-for-tests" not in service.log() + service.client.get("/metrics").text


def test_with_only_an_admin_key_whatever_names_a_user_or_shows_earnings_needs_it(shop_model):
    by_user, inline = {"user_id": "u"}, {"history": []}
    with Service(shop_model, admin_key=ADMIN) as service:
        assert service.client.post("/recommend", json=inline).status_code == 200
        for method, path, body in (
            ("POST", "/recommend", by_user),
            ("POST", "/recommend/batch", {"requests": [inline, by_user]}),
            ("POST", "/events", {"events": []}),
            ("POST", "/users/u/merge", {"from": "v"}),
            ("GET", "/users/u", None),
            ("GET", "/results", None),
        ):
            assert "ADMIN_KEY" in refused(service.client.request(method, path, json=body), 401)
            assert service.client.request(method, path, json=body, headers=bearer(ADMIN)).is_success
        assert "tigon_credited_value" not in service.client.get("/metrics").text
        assert "tigon_credited_value" in service.client.get("/metrics", headers=bearer(ADMIN)).text


def test_one_key_alone_still_guards_changes():
    for name, key in (("api_key", READER), ("admin_key", ADMIN)):
        access = Access(Settings(model_dir="unused", **{name: key}))
        access.check("write", {b"authorization": f"bearer {key}".encode()})
        with pytest.raises(ApiError):
            access.check("write", {})
    access.check("read", {})


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://shop.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "http://rebound.example:8000", "Host": "rebound.example:8000"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
    ids=str,
)
def test_without_keys_another_sites_page_changes_nothing(client, headers):
    headers = headers | {"Content-Type": "text/plain"}
    refused(client.post("/items", json={"items": [{"item_id": "planted"}]}, headers=headers), 403)
    refused(client.delete(f"/items/{INK}", headers=headers), 403)
    refused(client.post("/model/reload", headers=headers), 403)
    refused(client.post("/events", json={"events": []}, headers=headers), 403)
    refused(client.get("/users/u", headers=headers), 403)
    assert client.get("/items/planted").status_code == 404
    assert client.get(f"/items/{INK}").status_code == 200


def test_without_keys_the_services_own_page_may_change_things(service):
    assert service.client.post("/model/reload", headers={"Origin": service.url}).status_code == 200


def test_without_keys_a_foreign_host_reads_no_user_but_all_else(client):
    headers = {"Host": "rebound.example:8000"}
    for method, path, body in (
        ("GET", "/users/u", None),
        ("DELETE", "/users/u", None),
        ("POST", "/users/u/merge", {"from": "v"}),
        ("POST", "/events", {"events": []}),
        ("POST", "/recommend", {"user_id": "u"}),
        ("POST", "/recommend/batch", {"requests": [{"history": []}, {"user_id": "u"}]}),
    ):
        response = client.request(method, path, json=body, headers=headers)
        assert "TIGON_ALLOWED_HOSTS" in refused(response, 403)
    assert client.post("/recommend", json={"history": []}, headers=headers).is_success
    assert client.post("/model/reload", headers=headers).is_success
    for path in ("/healthz", "/metrics", "/model", f"/items/{INK}"):
        assert client.get(path, headers=headers).is_success


def test_which_hosts_are_the_services_own():
    access = Access(Settings(model_dir="unused", allowed_hosts="recs.internal, Tigon:8000"))
    for host in (b"localhost:8000", b"a.localhost", b"[::1]:80", b"10.0.0.7", b"RECS.internal."):
        access.check("user", {b"host": host})
    access.check("user", {b"host": b"tigon:81", b"origin": b"http://tigon:81"})
    for host in (b"localhost.example", b"127.0.0.1.example", b"x.recs.internal", b"a@tigon", b"["):
        with pytest.raises(ApiError, match="Host"):
            access.check("user", {b"host": host})
    keyed = Access(Settings(model_dir="unused", api_key=READER))
    keyed.check("user", {b"host": b"shop.example", b"authorization": b"Bearer " + READER.encode()})


def test_serving_beyond_loopback_needs_an_admin_key_or_the_flag():
    def check(**settings):
        Settings(model_dir="unused", **settings).check_exposure()

    for host in ("127.0.0.1", "::1", "localhost"):
        check(host=host)
    check(host="0.0.0.0", admin_key=ADMIN)
    check(host="0.0.0.0", allow_open_writes=True)
    for settings in ({"host": "0.0.0.0"}, {"host": ""}, {"host": "::", "api_key": READER}):
        with pytest.raises(InputError, match="--allow-open-writes"):
            check(**settings)
