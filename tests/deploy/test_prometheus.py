"""The alert rules under promtool, and every query in deploy/ against a real Prometheus."""

import json
import math
import re
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.processes import PATIENCE_SECONDS, Service, free_port, wait_until
from tests.support.programs import require_program
from tests.support.shop import AFTER_PRINTER, new_ink, ok, refused, register

ROOT = Path(__file__).parents[2]
PROMETHEUS, GRAFANA = ROOT / "deploy/prometheus", ROOT / "deploy/grafana"
INSTALL = "`apt-get install prometheus` or `brew install prometheus`"
DASHBOARD = json.loads((GRAFANA / "dashboards/latency.json").read_text())


def read_yaml(path):
    return yaml.safe_load(path.read_text())


RULES = [
    rule for group in read_yaml(PROMETHEUS / "alerts.yml")["groups"] for rule in group["rules"]
]


@pytest.mark.parametrize("check", ["check config prometheus.yml", "test rules alerts.test.yml"])
def test_promtool_passes(check):
    command = [require_program("promtool", install=INSTALL), *check.split()]
    result = subprocess.run(command, cwd=PROMETHEUS, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_is_made_to_fire_and_is_documented():
    tests = read_yaml(PROMETHEUS / "alerts.test.yml")["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    documented = re.findall(r"`(Tigon\w+)`", (ROOT / "docs/monitoring.md").read_text())
    names = {rule["alert"] for rule in RULES}
    assert {case["alertname"] for case in cases if case.get("exp_alerts")} == names
    assert set(documented) == names


def test_panels_use_the_provisioned_data_source():
    [source] = read_yaml(GRAFANA / "datasources/prometheus.yml")["datasources"]
    assert {panel["datasource"]["uid"] for panel in DASHBOARD["panels"]} == {source["uid"]}
    interval = read_yaml(PROMETHEUS / "prometheus.yml")["global"]["scrape_interval"]
    assert source["jsonData"]["timeInterval"] == interval


def send_traffic(client):
    unknown = {"history": [{"item_id": "never-sold", "timestamp": 0}]}
    for body in (AFTER_PRINTER, unknown):
        ok(client.post("/recommend", json=body))
    refused(client.post("/recommend", json={}), 422)
    register(client, new_ink("watched-ink"))


@pytest.fixture(scope="module")
def query(request, tmp_path_factory):
    """Ask a Prometheus that has the shipped config, but for its target and its pace."""
    program = require_program("prometheus", install=INSTALL)
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"

    def values(expression):
        answer = ok(api.get("/api/v1/query", params={"query": expression}))
        return [float(series["value"][1]) for series in answer["data"]["result"]]

    def awaited_values(expression):
        """A scrape that timed out leaves no values until the next one."""
        with suppress(TimeoutError):
            return wait_until(lambda: list(filter(math.isfinite, values(expression))), seconds=20)
        return []

    def has_seen_traffic():
        assert process.poll() is None, "Prometheus ended"
        send_traffic(service.client)
        time.sleep(0.1)  # Prometheus takes seconds to find its target
        with suppress(httpx.ConnectError):
            ready = api.get("/-/ready").is_success
            return ready and values("changes(tigon_fallbacks_total[1m]) >= 2")

    with (
        Service(request.getfixturevalue("shop_model"), workers=2) as service,
        httpx.Client(
            base_url=f"http://{address}", trust_env=False, timeout=PATIENCE_SECONDS
        ) as api,
    ):
        config = read_yaml(PROMETHEUS / "prometheus.yml")
        [job] = config["scrape_configs"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{service.port}"]}]
        del job["dns_sd_configs"]
        config["global"]["scrape_interval"] = "1s"  # also the longest that a scrape may take
        shutil.copy(PROMETHEUS / "alerts.yml", folder)
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command = [program, *options, f"--web.listen-address={address}"]
        with subprocess.Popen(command, cwd=folder) as process:
            try:
                wait_until(has_seen_traffic)
                yield awaited_values
            finally:
                process.kill()


def test_real_scrapes_feed_every_panel_and_every_alert(query):
    """One test, so that parallel runs start one Prometheus."""
    expressions = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    assert len(expressions) >= len(DASHBOARD["panels"]) > 0
    for expression in expressions:
        filled = expression.replace("$__rate_interval", "1m").replace("$instance", ".*")
        assert query(filled), f"no data from {expression}"

    [servers] = DASHBOARD["templating"]["list"]
    assert query(re.fullmatch(r"label_values\((\w+), instance\)", servers["query"])[1]) == [2]

    assert query('up{job="tigon"} == 1') == [1]
    for rule in RULES:
        # A healthy service has had no 5xx, and so has no series for one.
        for selector in re.findall(r"tigon_\w+(?:\{.*?\})?", rule["expr"].replace("5..", "4..")):
            assert query(selector), f"{rule['alert']} reads {selector}, which nothing exports"
