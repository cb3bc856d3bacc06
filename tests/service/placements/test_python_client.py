"""`tigon.Client`, against a worker in this process, through a network that can be made to fail."""

import subprocess
import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx
import pytest

import tigon
from tests.support.processes import wait_until
from tigon.client import fields, transport
from tigon_service.api.schemas import build_schemas
from tigon_service.settings import RequestLimits

PRINTER, WHEN = "alder-plus-printer", datetime(2026, 2, 1, tzinfo=UTC)


@pytest.fixture
def network(client, monkeypatch):
    """`faults` are used up in turn. A read timeout comes after the service has done the work."""
    network = SimpleNamespace(faults=[], calls=[])

    def forward(request):
        network.calls.append((request.method, request.url.raw_path.decode().partition("?")[0]))
        fault = network.faults.pop(0) if network.faults else None
        if isinstance(fault, int):
            return httpx.Response(fault, text="<h1>Bad gateway</h1>")
        if fault is httpx.ConnectError:
            raise fault("refused")
        answer = client.request(request.method, str(request.url), content=request.content)
        if fault:
            raise fault("timed out")
        return httpx.Response(answer.status_code, content=answer.content)

    monkeypatch.setattr(transport, "_BACKOFF", lambda _: 0)
    options = {"transport": httpx.MockTransport(forward), "flush_seconds": 3600}
    network.connect = lambda **given: tigon.Client("http://localhost", **options | given)
    return network


def test_every_route_has_its_call(network, client):
    odd = "../a b?é"
    with network.connect() as api:
        assert api.register_items([{"item_id": odd, "title": "Odd lamp"}])[0]["cold"]
        api.update_items([{"item_id": odd, "price": 3}])
        assert api.update_item(odd, brand="Odd")["attributes"]["price"] == 3
        assert api.search_items("odd lamp") == [api.item(odd)]
        assert api.search_items(hidden=True) == []
        hidden = api.update_item(odd, hidden=True)
        assert api.search_items(hidden=True) == api.search_items("lamp", hidden=True) == [hidden]
        api.delete_item(odd)
        saved = api.placements.save("home", rules={"k": 3, "explain": True})
        assert api.placements.save("home", saved, attributes=["title"])["revision"] == 2
        assert api.placements.all() == [api.placements.get("home")]
        assert len(api.placements.preview("home", {"rules": {"k": 4}}).items) == 4

        assert api.record([{"user_id": "c", "item_id": PRINTER, "timestamp": WHEN}]).recorded == 1
        assert api.merge_user(odd, "c") == 1
        answer = api.recommend(user_id=odd, placement="home")
        assert len(answer.items) == 3 and answer.items[0].reason.kind and not answer.fallback
        by_history = api.recommend([(PRINTER, WHEN)], 2, now=WHEN)
        assert api.recommend_batch([{"history": [(PRINTER, WHEN)], "k": 2, "now": WHEN}]) == [
            by_history
        ]
        assert len(api.similar(PRINTER, 2).items) == len(api.together({PRINTER}, 2).items) == 2
        shown = {"user_id": "bob", "timestamp": datetime.now(UTC), "item_ids": [PRINTER]}
        assert api.record_shown([shown]).recorded == len(api.shown_lists("bob")) == 1
        assert [each["item_id"] for each in api.user_events(odd)] == [PRINTER]
        assert (api.take_back(odd, PRINTER), api.erase_user(odd)) == (1, 0)
        assert api.token(7)["user_id"] == "7"

        assert api.results(placement="home")["placements"][0]["lists"] == 1
        assert "date,placement," in api.results_csv()
        assert api.start_experiment(holdout=True)["experiment"]["kind"] == "holdout"
        assert api.stop_experiment()["experiment"] == api.experiment_report()["experiment"]
        versions = api.model()["version"], api.reload_model()["version"]
        assert {*versions, api.readiness()["model_version"]} == {api.testable_versions()["current"]}
        assert api.placements.delete("home") == api.placements.revisions("home")[0]
        with pytest.raises(tigon.ServiceError, match="no placement") as refusal:
            api.placements.get("home")
        assert (refusal.value.status, refusal.value.code) == (404, "unknown_placement")

    routes = client.get("/openapi.json").json()["paths"]
    called = {(method, _template(path)) for method, path in network.calls}
    missed = {(method.upper(), path) for path in routes for method in routes[path]} - called
    assert {path for _, path in missed} == {"/healthz", "/metrics", "/client.js"}


def _template(path):
    _, collection, *rest = path.split("/")
    names = {"users": "{user_id}", "items": "{item_id}", "placements": "{name}"}
    if rest and collection in names:
        rest[0] = names[collection]
    return "/".join(["", collection, *rest])


def test_the_typed_fields_are_the_routes():
    schemas = build_schemas(RequestLimits())
    recommend, similar = (
        it.json_schema()["properties"] for it in (schemas.recommend, schemas.similar)
    )
    assert recommend.keys() == {*fields.RecommendFields.__annotations__, "history", "k"}
    assert similar.keys() == {*fields.ListFields.__annotations__, "item_id", "k"}


def test_only_safe_calls_are_sent_again(network):
    def tries(call, *faults):
        network.faults[:], before = faults, len(network.calls)
        try:
            call()
        except tigon.ServiceError as error:
            return len(network.calls) - before, error.code
        return len(network.calls) - before, "ok"

    with network.connect() as api:
        events = [{"user_id": "ann", "item_id": PRINTER, "timestamp": WHEN}]
        assert tries(lambda: api.record(events), httpx.ReadTimeout, 502) == (3, "ok")
        assert len(api.user_events("ann")) == 1
        assert tries(lambda: api.recommend([]), httpx.ConnectError, 503) == (3, "ok")
        assert tries(lambda: api.recommend([]), 503, 503, 503) == (3, "foreign_answer")
        assert tries(lambda: api.recommend([]), httpx.ReadTimeout) == (1, "no_answer")
        assert tries(lambda: api.recommend([], k=0)) == (1, "invalid_request")
        assert tries(api.stop_experiment, httpx.ConnectError, 502) == (2, "foreign_answer")
        with pytest.raises(tigon.TigonError, match="no finite number"):
            api.track("ann", PRINTER, value=float("nan"))


def test_tracked_events_outlast_an_outage_and_a_bad_neighbour(network):
    api = network.connect(max_waiting_events=7, retries=0)
    for number in range(7):
        api.track("ann", PRINTER, timestamp="soon" if number == 3 else None)
    with pytest.raises(tigon.EventsNotSent, match="7 others"):
        api.track("ann", PRINTER)
    network.faults[:] = [httpx.ConnectError]
    with pytest.raises(tigon.EventsNotSent, match="7 events"):
        api.flush()
    with pytest.raises(tigon.EventsNotSent, match="timestamp") as refusal:
        api.flush()
    assert [event["timestamp"] for event in refusal.value.events] == ["soon"]
    assert len(api.user_events("ann")) == 6

    api.track("bob", PRINTER)
    network.faults[:] = [503]
    with pytest.raises(tigon.EventsNotSent) as lost:
        api.close()
    with network.connect(flush_seconds=0.01) as again:
        assert again.record(lost.value.events).recorded == 1
        again.track("cy", PRINTER)
        wait_until(lambda: again.user_events("cy"))


def test_it_needs_no_runtime_and_reports_what_is_unsent_at_exit():
    program = """
import sys, httpx, tigon
down = httpx.MockTransport(lambda request: httpx.Response(500))
tigon.Client(transport=down).track("ann", "a")
print(sorted({"torch", "onnxruntime", "faiss", "polars", "fastapi"} & set(sys.modules)))
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.stdout == "[]\n"
    assert "1 events were not stored" in ended.stderr
