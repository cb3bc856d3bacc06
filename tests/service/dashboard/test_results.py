"""The dashboard's Results view, with its experiments, in headless Chromium."""

import csv
import re
import time

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import (
    add_rule,
    assert_usable,
    confirm,
    press,
    visit,
    wide_and_on_a_phone,
)
from tests.support.processes import wait_until
from tests.support.shop import INK, PRINTER, add_version, event, ok, record


@pytest.fixture(autouse=True)
def no_experiment_is_left(service):
    yield
    service.client.post("/experiment/stop", json={})


def serve(service, placement, user_id="results"):
    body = {"user_id": user_id, "placement": placement}
    return ok(service.client.post("/recommend", json=body))["recommendation_id"]


def wait_for_lists(service, placement, count):
    def lists():
        totals = ok(service.client.get("/results", params={"placement": placement}))["placements"]
        return sum(each["lists"] for each in totals)

    wait_until(lambda: lists() == count)


def start(page, what):
    page.locator("#experiment-form").get_by_label(what).check()
    press(page, "Start…")
    confirm(page, "Start it")
    expect(page.locator("#experiment-note")).to_contain_text("Started.")


@wide_and_on_a_phone
def test_carts_orders_and_returns_show_and_outlast_a_reload_and_a_stop(page, service):
    placement = user = f"<b>{page.viewport_size['width']}"
    known = {"timestamp": int(time.time()), "recommendation_id": serve(service, placement, user)}
    order = {"event_type": "purchase", "order_id": user, "value": 10} | known
    record(
        service.client,
        event(user, event_type="view", **known),
        event(user, event_type="cart", **known),
        *(event(user, item_id, **order) for item_id in (PRINTER, INK, "alder-pro-tent")),
    )
    record(service.client, event(user, INK, **order | {"event_type": "refund"}))
    wait_for_lists(service, placement, 1)
    visit(page, service, view="results")
    page.get_by_label("Placement to show").select_option(placement)
    page.get_by_label("Period").select_option("7")
    page.get_by_label("Measure to chart").select_option("value")
    page.reload()
    totals = ["1", "1", "1", "1", "1", "20.00"]
    expect(page.locator("#overall dd")).to_have_text(totals)
    expect(page.locator("#placement-report tbody th")).to_have_text([placement])
    expect(page.locator("#days rect")).to_have_count(7)
    expect(page.locator("#days")).to_have_attribute("aria-label", re.compile("most was 20.00"))
    assert_usable(page)

    with page.expect_download() as caught:
        press(page, "Download CSV")
    rows = list(csv.DictReader(caught.value.path().read_text("utf-8-sig").splitlines()))
    assert {row["placement"] for row in rows} == {placement}
    assert sum(float(row["value"]) for row in rows) == 20

    page.route("**/*", lambda route: route.abort())
    page.get_by_label("Measure to chart").select_option("orders")
    for part in ("#outage", "#results-note"):
        expect(page.locator(part)).to_contain_text("doesn't answer")
    expect(page.locator("#overall dd")).to_have_text(totals)


def test_each_kind_of_experiment_starts_and_stops_or_is_promoted(page, service):
    def running():
        return ok(service.client.get("/experiment"))["experiment"]

    def promote():
        press(page, "Promote…")
        confirm(page, "Promote it")
        expect(page.locator("#experiment-note")).to_have_text("Promoted.")

    retired = ok(service.client.get("/model"))["version"]
    version = add_version(service.model_dir)
    ok(service.client.put("/placements/tested", json={"rules": {"k": 4}}))
    serve(service, "tested")
    visit(page, service, view="results")
    report, form = page.locator("#experiment-report"), page.locator("#experiment-form")
    for what, kind in (("A holdout", "holdout"), ("Bestsellers", "popular")):
        start(page, what)
        assert (running()["kind"], running()["placement"], running()["share"]) == (kind, None, 0.1)
        expect(report).to_contain_text(re.compile("Running.*10% of users.*too early.*Let the"))
        expect(page.locator("#promote")).to_be_hidden()
        press(page, "Stop…")
        confirm(page, "Stop it")
        expect(page.locator("#experiment-note")).to_have_text("Stopped.")

    form.get_by_label("Another model").check()
    form.get_by_label("Version").select_option(version)
    start(page, "Another model")
    promote()
    serve(service, "tested")
    wait_for_lists(service, "tested", 2)
    page.get_by_label("Placement to show").select_option("tested")
    versions = page.locator("#version-report tbody th")
    expect(versions).to_have_text([f"{version} current", retired])
    expect(page.locator("#placement-report td").first).to_have_text("2")

    form.get_by_label("Other rules").check()
    form.get_by_label("Where").fill("tested")
    form.get_by_label("Share of users").fill("50")
    expect(form.locator("li")).to_contain_text("Show 4 items")
    add_rule(form, "Limit", attribute="brand")
    start(page, "Other rules")
    expect(report).to_contain_text("50% of users get other rules in tested")
    promote()
    promoted = ok(service.client.get("/placements/tested"))["rules"]
    assert promoted == {"k": 4, "max_per": {"brand": 2}}


@wide_and_on_a_phone
def test_a_report_has_units_and_says_what_to_do_next(page, service):
    report = ok(service.client.post("/experiment", json={"rules": {"k": 3}}))
    planted = {
        "value_per_user": (12.5, 10.25, [-4.5, -0.0004], "worse"),
        "conversion": (0.031, 0.035, [-0.002, 0.01], "too_early"),
        "orders_per_user": (0.04, 0.04, [-0.01, 0.01], "no_difference"),
        "clicks_per_user": (1, 1.5, [0.25, 0.75], "better"),
    }
    for metric in report["metrics"]:
        control, variant, interval, verdict = planted[metric["metric"]]
        metric |= {"control": control, "variant": variant, "difference": variant - control}
        metric |= {"interval": interval, "verdict": verdict}
    page.route("**/experiment", lambda route: route.fulfill(json=report))
    visit(page, service, view="results")
    expect(page.locator(".summary")).to_have_text(report["summary"])
    expect(page.locator(".next-step")).to_contain_text(report["next_step"])
    rows = page.locator("#experiment-report table").first.locator("tbody tr")
    value = ["12.50 per user", "10.25 per user", "-2.25 per user95% interval: -4.50 to -0.0004"]
    expect(rows.nth(0).locator("td")).to_have_text([*value, "Lower"])
    shares = ["3.1% of users", "3.5% of users", "+0.4 points95% interval: -0.2 to +1"]
    expect(rows.nth(1).locator("td")).to_have_text([*shares, "Too early to tell"])
    expect(rows.nth(3).locator(".badge")).to_have_text("Higher")
    assert_usable(page)

    report["experiment"]["kind"] = "holdout"  # whose loss is what the usual lists added
    page.get_by_label("Period").select_option("7")
    value = ["10.25 per user", "12.50 per user", "+2.25 per user95% interval: +0.0004 to +4.50"]
    expect(rows.nth(0).locator("td")).to_have_text([*value, "Higher"])
