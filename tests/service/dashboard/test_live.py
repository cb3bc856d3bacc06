"""The dashboard's Live view in headless Chromium, and the page through outages and changes."""

import re
import signal

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import (
    PHONE,
    add_item,
    assert_usable,
    give_key,
    go_to,
    press,
    results,
    visit,
)
from tests.support.processes import Service, free_port
from tests.support.shop import PRINTER, add_version, event, ok, record
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.ranker import STAGES

DASH = "\N{EN DASH}"


def test_it_shows_real_traffic_and_none_of_the_pages_own(page, service):
    visit(page, service, "never-sold")
    expect(page.locator("#connection")).to_contain_text("The last minute")
    press(page, "Clear")  # a fallback
    add_item(page, item_id="x" * 300)  # an error
    expect(page.locator("#item-note")).to_contain_text("Not added")
    page.locator("#found .pick").first.click()
    go_to(page, "Placements")
    expect(page.locator("#preview .ranked li")).to_have_count(10)  # another fallback
    go_to(page, "Live")
    press(page, "Send test traffic")
    for name in ("p50", "p95", "p99"):
        expect(page.locator(f"#{name}")).to_have_text(re.compile(r"^[\d.]+ m?s$"))
        expect(page.locator(f"#latency-chart path.{name}")).to_have_attribute("d", re.compile("M"))
    press(page, "Stop test traffic")
    expect(page.get_by_role("button", name="Send test traffic")).to_be_visible()
    expect(page.locator("#error-share, #fallback-share")).to_have_text(["0%", "0%"])
    expect(page.locator("#stages dt")).to_have_text(["queue", *STAGES])
    for stage in ("queue", "encode", "generate", "rank"):  # the others run only when needed
        expect(page.locator("#stages div", has_text=stage)).to_contain_text(re.compile(r"\d ms"))

    service.client.post("/recommend", json={"history": []})
    service.client.post("/recommend", json={})
    record(service.client, *(event("watched", seconds=second) for second in range(9)))
    for name in ("error-share", "fallback-share", "event-rate", "request-rate"):
        expect(page.locator(f"#{name}")).to_have_text(re.compile("[1-9]"))
    expect(page.locator("#unknown-share")).to_have_text("0%")
    for name in ("counts-lag", "model-age"):
        expect(page.locator(f"#{name}")).to_have_text(re.compile(r"^[\d.]+ (s|min|h|days)$"))


@pytest.mark.parametrize("screen", [PHONE])
def test_batches_are_timed_and_a_phone_can_use_live_and_the_playground(page, service):
    visit(page, service, PRINTER)
    expect(results(page)).to_have_count(10)
    assert_usable(page)
    go_to(page, "Live")
    expect(page.locator("#connection")).to_contain_text("The last minute")
    ok(service.client.post("/recommend/batch", json={"requests": [{"history": []}]}))
    expect(page.locator("#p50")).to_have_text(re.compile(r"^[\d.]+ m?s$"))
    assert_usable(page)


def test_live_figures_are_those_of_the_window_and_survive_a_restart(page, service):
    def serve_counts(fast, slow, failed):
        """Since it started, the server has answered `fast` within 1 ms and `slow` in 1 to 3."""
        lines = []
        for route, counts in {"/together": [fast] * 3, "/similar": [0, slow, slow]}.items():
            labels = f'method="POST",route="{route}"'
            lines += [
                f'tigon_request_duration_seconds_bucket{{le="{bound}",{labels}}} {count}'
                for bound, count in zip(("0.001", "0.003", "+Inf"), counts, strict=True)
            ]
        for status, count in {200: fast + slow - failed, 503: failed}.items():
            lines.append(f'tigon_requests_total{{{labels},status="{status}"}} {count}')
        lines.append(f'tigon_model_info{{version="{version}"}} 1')
        page.route("**/metrics", lambda route: route.fulfill(body="\n".join(lines)))

    version = ok(service.client.get("/model"))["version"]
    figures, connection = (
        page.locator("#p50, #p95, #p99, #error-share"),
        page.locator("#connection"),
    )
    serve_counts(fast=0, slow=5000, failed=5000)
    visit(page, service, view="live")
    expect(connection).to_contain_text("The last minute")
    serve_counts(fast=80, slow=5020, failed=5004)
    expect(figures).to_have_text(["0.625 ms", "2.5 ms", "2.9 ms", "4%"])
    page.get_by_label("Requests to time").select_option("/similar")
    expect(figures).to_have_text(last := ["2 ms", "2.9 ms", "2.98 ms", "4%"])
    page.route("**/metrics", lambda route: route.abort())
    expect(connection).to_contain_text("doesn't answer")
    expect(figures).to_have_text(last)
    serve_counts(fast=3, slow=0, failed=0)
    expect(connection).to_contain_text("The last minute")
    expect(figures).to_have_text([DASH] * 4)


def test_a_hung_service_shows_before_any_request_gives_up(page, service):
    visit(page, service, view="live")
    expect(page.locator("#queue-depth")).to_have_text("0")
    abandoned = []
    page.on("requestfailed", abandoned.append)
    service.process.send_signal(signal.SIGSTOP)
    try:
        page.get_by_role("alert").wait_for()
        assert abandoned == []
        expect(page.locator("#connection")).to_contain_text("These are the last figures")
    finally:
        service.process.send_signal(signal.SIGCONT)
    expect(page.locator("#outage")).to_be_hidden()
    expect(page.locator("#connection")).to_contain_text("The last minute")


def test_it_asks_for_each_key_and_outlasts_a_new_version_and_a_stop(page, model_dir):
    keys = {"api_key": "reader", "admin_key": "admin"}
    with Service(model_dir, port=free_port(), model_poll_seconds=0.05, **keys) as service:
        visit(page, service, PRINTER)
        press(page, "Cancel")
        expect(page.locator("#locked")).to_contain_text("needs a key")
        expect(page.locator("#serving")).to_contain_text("Workers")  # Live needs none
        press(page, "Try again")
        give_key(page, "wrong")
        expect(page.locator("#key-note")).to_contain_text("refused")
        give_key(page, "reader")
        expect(results(page)).to_have_count(10)

        add_item(page, item_id="keyed-ink", title="Ink")
        expect(page.get_by_role("dialog")).to_contain_text("Changes need a key")
        press(page, "Cancel")
        expect(page.locator("#item-note")).to_have_text("Not added. That needs the admin key.")
        press(page, "Add item")
        give_key(page, "admin")
        expect(page.locator("#item-note")).to_contain_text("Added")

        title = page.locator("[name=title]")
        title.fill("Half a na")
        with page.expect_response("**/model"):
            ModelDirectory(model_dir).activate(version := add_version(model_dir))
        expect(page.locator("#facts")).to_contain_text(version)
        page.keyboard.type("me")
        expect(title).to_have_value("Half a name")
        expect(page.locator("#history .event")).to_have_count(1)

        service.stop()
        page.get_by_label("Search the catalogue").fill("alder classic printer")
        page.get_by_label("Request time").press("End")
        for panel in ("#outage", "#search-note", "#lists"):
            expect(page.locator(panel)).to_contain_text("doesn't answer")
        expect(page.locator("#found li, #lists li")).to_have_count(0)
        service.start()
        expect(page.locator("#found li")).to_have_count(1)
        expect(results(page)).to_have_count(10)
        expect(page.get_by_text("doesn't answer").locator("visible=true")).to_have_count(0)
