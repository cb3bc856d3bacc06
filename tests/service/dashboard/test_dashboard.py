"""The dashboard in headless Chromium, against real services."""

import json
import re
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.support.processes import Service
from tests.support.shop import (
    MODES,
    PRINTER,
    add_version,
    bare_model,
    new_ink,
    ok,
    path_of,
    register,
    writable_copy,
)
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.ranker import STAGES
from tigon_models.timestamps import DAY, MINUTE


def visit(page, service, *item_ids):
    return page.goto(f"{service.url}/dashboard?{urlencode({'item': item_ids}, doseq=True)}")


def results(page, mode="hybrid"):
    return page.get_by_label(f"{mode} list").locator("li")


def request_after(page, action):
    """Return the body of the first /recommend that `action` causes."""
    with page.expect_request("**/recommend") as caught:
        action()
    return caught.value.post_data_json


def add_item(page, **fields):
    if not page.locator("#item-form").is_visible():
        page.get_by_text("Add an item").click()
    for name, text in fields.items():
        page.locator(f"[name={name}]").fill(text)
    page.get_by_role("button", name="Add item").click()


def give_key(page, key):
    page.get_by_label("Key", exact=True).fill(key)
    page.get_by_role("button", name="Use this key").click()


def test_the_page_loads_only_its_own_files_and_starts_with_a_list(page, service):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    policy = page.goto(f"{service.url}/dashboard/").headers["content-security-policy"]
    expect(results(page)).to_have_count(10)
    expect(page.locator("#history .event")).to_have_count(1)
    assert all(url.startswith(f"{service.url}/") for url in urls)
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert service.client.get("/dashboard/routes.py").status_code == 404
    routes = {sample.labels.get("route", "") for sample in service.samples()}
    assert {route for route in routes if "dashboard" in route} == {"/dashboard"}


def test_dragging_the_request_time_turns_ink_into_paper(page, service):
    visit(page, service, "never-sold")
    expect(page.locator("#lists")).to_contain_text("Skipped as unknown: never-sold")
    expect(results(page).first).to_contain_text("popular")
    page.get_by_label("Remove never-sold").click()
    page.get_by_label("Search the catalogue").fill("alder classic printer")
    expect(page.locator("#found li")).to_have_count(1)
    page.locator("#found button").click()
    expect(results(page).first).to_contain_text("Ink Cartridge")

    page.get_by_label("Request time").hover()
    box = page.get_by_label("Request time").bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.8, box["y"] + box["height"] / 2, steps=5)
    expect(page.locator("#history output")).to_have_text("40 days later")
    expect(results(page).first).to_contain_text("Copy Paper")  # before the button is let go


def test_a_gap_moves_only_the_events_before_it(page, service):
    visit(page, service, "alder-pro-tent", PRINTER)
    slider = page.get_by_label("Gap after Alder Pro Tent")
    expect(slider).to_be_visible()  # only once the first lists are in; `press` doesn't wait for it
    body = request_after(page, lambda: slider.press("End"))
    ages = [(event["item_id"], body["now"] - event["timestamp"]) for event in body["history"]]
    assert ages == [("alder-pro-tent", 360 * DAY + 10 * MINUTE), (PRINTER, 10 * MINUTE)]


def test_modes_stand_side_by_side_as_the_api_answers_them(page, service):
    body = request_after(page, lambda: visit(page, service, PRINTER))
    for mode in MODES:
        page.get_by_label(mode, exact=True).check()
    for mode in MODES:
        items = ok(service.client.post("/recommend", json=body | {"mode": mode}))["items"]
        shown = [ok(service.client.get(path_of(item["item_id"]))) for item in items]
        rows = results(page, mode)
        expect(rows.locator(".name")).to_have_text([item["attributes"]["title"] for item in shown])
        expect(rows.locator(".badge")).to_have_text([item["source"] for item in items])
        codes = ["·".join(map(str, item["semantic_id"])) for item in shown]
        expect(rows.locator("code")).to_have_text(codes)
    for width in (1100, 760, 320):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_an_added_item_arrives_and_can_be_deleted(page, service):
    visit(page, service, PRINTER)
    page.get_by_label("Keep places for new items").check()
    expect(results(page).first).to_contain_text("Ink Cartridge")
    add_item(page, item_id=PRINTER, title="A mistake")
    expect(page.locator("#item-note")).to_contain_text("is in the catalogue already")

    page.get_by_role("button", name="Copy the top result").click()
    add_item(page, item_id="ink/xl?")
    expect(page.locator("#item-note")).to_contain_text(re.compile(r"arrived as number \d+ in hyb"))
    expect(page.locator("#lists .added .badge")).to_have_text("new")
    assert ok(service.client.get(path_of("ink/xl?")))["cold"]

    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#lists .added")).to_have_count(0)
    assert service.client.get(path_of("ink/xl?")).status_code == 404


def test_a_click_changes_that_users_list(page, service):
    def listed(user_id):
        body = {"user_id": user_id, "k": 8, "include_attributes": True}
        return ok(service.client.post("/recommend", json=body))["items"]

    def titles(items):
        return [item["attributes"]["title"] for item in items]

    page.goto(f"{service.url}/dashboard?item={PRINTER}&user=a/shopper")
    names, popular = page.locator("#user-list .name"), listed("a/shopper")
    expect(names).to_have_text(titles(popular))
    expect(page.locator("#connection")).to_contain_text("The last minute")
    names.first.dblclick()
    expect(page.locator("#user-clicks")).to_contain_text(titles(popular)[0])
    (stored,) = ok(service.client.get("/users/a%2Fshopper"))["events"]
    assert stored["item_id"] == popular[0]["item_id"]
    expect(names).to_have_text(titles(listed("a/shopper")))
    assert names.all_inner_texts() not in (titles(popular), titles(listed("someone-else")))
    expect(page.locator("#event-rate")).to_have_text(re.compile("[1-9]"))
    expect(page.locator("#unknown-share")).to_have_text("0%")
    for name in ("counts-lag", "model-age"):
        expect(page.locator(f"#{name}")).to_have_text(re.compile(r"^[\d.]+ (s|min|h|days)$"))

    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Erase this user").click()
    expect(page.locator("#user-note")).to_contain_text("No history yet")
    assert ok(service.client.get("/users/a%2Fshopper"))["events"] == []


def test_item_text_is_shown_as_text(page, service):
    markup = "<b>Alder</b> Ink Cartridge <img src=icon.svg> &amp; " + "W" * 200
    item_ids = ["<i>ink</i>", ".."]
    register(service.client, *(new_ink(each, title=markup, sale={"a": "<b>"}) for each in item_ids))
    try:
        page.set_viewport_size({"width": 360, "height": 800})
        visit(page, service, *item_ids)
        expect(page.locator("#history .name")).to_have_text([markup, markup])
        expect(page.locator("#found .name").first).to_have_text(markup)
        # Have the service list these two, whatever it thinks of them.
        only = json.dumps({"history": [], "candidates": item_ids, "include_attributes": True})
        page.route("**/recommend", lambda route: route.continue_(post_data=only))
        page.get_by_role("button", name="Clear").click()
        expect(results(page).locator(".name")).to_have_text([markup, markup])
        expect(results(page).locator("code")).to_have_text([re.compile(r"^\d+·")] * 2)
        expect(page.locator("main b, main i, main img")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    finally:
        for item_id in item_ids:
            ok(service.client.delete(path_of(item_id)))


def test_the_live_half_shows_real_traffic(page, service):
    visit(page, service, PRINTER)
    page.get_by_role("button", name="Send test traffic").click()
    for name in ("p50", "p95", "p99"):
        expect(page.locator(f"#{name}")).to_have_text(re.compile(r"^[\d.]+ m?s$"))
        expect(page.locator(f"#latency-chart path.{name}")).to_have_attribute("d", re.compile("M"))
    expect(page.locator("#stages dt")).to_have_text(["queue", *STAGES])
    for stage in ("queue", "encode", "generate", "rank"):  # the others run only when needed
        expect(page.locator("#stages div", has_text=stage)).to_contain_text(re.compile(r"\d ms"))
    expect(page.locator("#request-rate")).to_have_text(re.compile("[1-9]"))
    page.get_by_role("button", name="Stop test traffic").click()
    expect(page.get_by_role("button", name="Send test traffic")).to_be_visible()


def test_live_figures_are_those_of_the_window_and_survive_a_restart(page, service):
    def serve_counts(fast, slow, failed):
        """Since it started, the server has answered `fast` within 1 ms and `slow` in 1 to 3."""
        labels = 'method="POST",route="/recommend"'
        buckets = {"0.001": fast, "0.003": fast + slow, "+Inf": fast + slow}
        lines = [
            f'tigon_request_duration_seconds_bucket{{le="{bound}",{labels}}} {count}'
            for bound, count in buckets.items()
        ]
        for status, count in {200: fast + slow - failed, 503: failed}.items():
            lines.append(f'tigon_requests_total{{{labels},status="{status}"}} {count}')
        lines.append(f'tigon_model_info{{version="{version}"}} 1')
        page.route("**/metrics", lambda route: route.fulfill(body="\n".join(lines)))

    version = ok(service.client.get("/model"))["version"]
    figures = page.locator("#p50, #p95, #p99, #error-share")
    serve_counts(fast=0, slow=5000, failed=5000)
    visit(page, service)
    expect(page.locator("#connection")).to_contain_text("The last minute")
    serve_counts(fast=80, slow=5020, failed=5004)
    expect(figures).to_have_text(["0.625 ms", "2.5 ms", "2.9 ms", "4%"])
    page.route("**/metrics", lambda route: route.abort())
    expect(page.locator("#connection")).to_contain_text("doesn't answer")
    serve_counts(fast=3, slow=0, failed=0)
    expect(figures).to_have_text(["\N{EN DASH}"] * 4)


def test_it_asks_for_each_key_and_follows_a_new_version(page, shop_model, tmp_path):
    model_dir = writable_copy(shop_model, tmp_path / "model")
    keys = {"api_key": "reader", "admin_key": "admin"}
    with Service(model_dir, model_poll_seconds=0.05, **keys) as service:
        visit(page, service, PRINTER)
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#locked")).to_contain_text("needs a key")
        expect(page.locator("#facts")).to_contain_text("Workers")  # the live half needs none
        page.get_by_role("button", name="Try again").click()
        give_key(page, "wrong")
        expect(page.locator("#key-note")).to_contain_text("refused")
        give_key(page, "reader")
        expect(results(page)).to_have_count(10)

        add_item(page, item_id="keyed-ink", title="Ink")
        expect(page.get_by_role("dialog")).to_contain_text("Changes need a key")
        give_key(page, "admin")
        expect(page.locator("#item-note")).to_contain_text("Added")

        page.reload()
        expect(results(page)).to_have_count(10)
        with page.expect_response("**/model"):
            ModelDirectory(model_dir).activate(version := add_version(model_dir))
        expect(page.locator("#facts")).to_contain_text(version)
        expect(page.locator("#history .event")).to_have_count(1)


def test_a_model_with_given_vectors_one_mode_and_no_titles(page, trained_once, stories):
    with Service(bare_model(trained_once, stories)) as service:
        visit(page, service, "alder-printer")
        expect(page.locator("#modes label")).to_have_text(["dense"])
        expect(results(page, "dense").locator(".name")).to_have_text(
            [re.compile(r"^\w+-\w+$")] * 10
        )
        expect(page.locator("#history-note")).to_contain_text("ignores the request time")
        add_item(page, item_id="vector", embedding="1, 2")
        expect(page.locator("#item-note")).to_contain_text("must have 4 numbers")
        add_item(page, embedding="[1, 2, 3, -4e-1]")
        expect(page.locator("#item-note")).to_contain_text("Added")
        assert ok(service.client.get("/items/vector"))["cold"]
