"""Probes, metrics and logs."""

import json

from tests.support.processes import wait_until
from tests.support.shop import ok, recommended, refused
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.ranker import STAGES


def test_the_model_and_the_probes_describe_what_is_served(client, shop_model):
    version = ModelDirectory(shop_model).current()
    model = ok(client.get("/model"))
    assert (model["version"], model["engine"], model["device"]) == (version, "onnx", "cpu")
    assert model["metrics"]
    assert ok(client.get("/healthz")) == {"status": "ok"}
    assert client.head("/healthz").status_code == 200
    assert ok(client.get("/readyz"))["model_version"] == version


def test_latency_is_measured_by_route_and_stage_from_a_tenth_of_a_millisecond(service):
    recommended(service.client)
    samples = service.samples()
    for name, label, expected in (
        ("tigon_request_duration_seconds_bucket", "route", {"/recommend"}),
        ("tigon_stage_duration_seconds_bucket", "stage", {"queue", *STAGES}),
    ):
        finest = [s for s in samples if s.name == name and s.labels["le"] == "0.0001"]
        assert {sample.labels[label] for sample in finest} >= expected
    assert all(sample.name.startswith("tigon_") for sample in samples)
    assert 0 < service.metric("tigon_model_age_seconds") < 10 * 365 * 86400


def test_no_label_comes_from_a_request(service):
    def series_after(name):
        for method in ("GET", "DELETE", "PROPFIND" if name == "one" else "MKCOL"):
            service.client.request(method, f"/items/{name}")
            service.client.request(method, f"/{name}")
        service.samples()
        return {(sample.name, str(sample.labels)) for sample in service.samples()}

    assert series_after("one") == series_after("another")
    assert service.metric("tigon_requests_total", route="/items/{item_id}", status="404") >= 4


def test_logs_are_json_and_carry_the_requests_id(service):
    given = service.client.post("/recommend", json={}, headers={"X-Request-ID": "checkout-42"})
    made = service.client.post("/recommend", json={}, headers={"X-Request-ID": 'not "usable"'})
    assert given.headers["x-request-id"] == "checkout-42"
    assert made.headers["x-request-id"] not in ("checkout-42", 'not "usable"')

    for response in (given, made):
        request_id = response.headers["x-request-id"]
        wait_until(lambda request_id=request_id: f'"{request_id}"' in service.log())
        (record,) = [r for r in service.log_records() if r.get("request_id") == request_id]
        assert (record["route"], record["status"]) == ("/recommend", 422)
        assert record["error"] == refused(response, 422)
    assert all("level" in json.loads(line) for line in service.log().splitlines())
