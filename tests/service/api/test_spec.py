"""The OpenAPI spec is true of the service."""

import subprocess
import sys

from tests.support.processes import Service
from tests.support.shop import ok

SCHEMATHESIS = """
import gc
gc.set_threshold(100_000)  # or the collector walks Hypothesis's strategies again and again
from schemathesis.cli import schemathesis
schemathesis()
"""
CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "unsupported_method",
)


def test_schemathesis_finds_no_server_error_and_no_undocumented_answer(model_dir, tmp_path):
    options = "--seed 1 --max-examples 8 --workers 1 --suppress-health-check all --no-color"
    with Service(model_dir) as service:
        command = ["run", f"{service.url}/openapi.json", "--checks", ",".join(CHECKS)]
        result = subprocess.run(
            [sys.executable, "-c", SCHEMATHESIS, *command, *options.split()],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        assert service.metric("tigon_requests_total") > 500
        assert service.metric("tigon_requests_total", route="/recommend", status="200") > 10


def test_every_body_has_an_example_that_is_valid(client):
    assert "swagger" in client.get("/docs").text
    examples = [
        (
            method,
            path.format(item_id="sku-1", user_id="u1", name="x"),
            operation["requestBody"]["content"],
        )
        for path, operations in ok(client.get("/openapi.json"))["paths"].items()
        for method, operation in operations.items()
        if "requestBody" in operation
    ]
    assert len(examples) == 15
    for method, path, content in examples:
        response = client.request(method, path, json=content["application/json"]["example"])
        assert response.is_success, response.text
        assert not response.json().get("unknown_items")
