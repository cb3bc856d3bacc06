"""The dashboard's playground in headless Chromium, against real services."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import (
    add_item,
    assert_fits,
    lose_next_answer,
    press,
    request_after,
    results,
    visit,
)
from tests.support.processes import Service
from tests.support.shop import MODES, PRINTER, bare_model, new_ink, ok, path_of, register
from tigon_models.timestamps import DAY, MINUTE


@pytest.fixture(autouse=True)
def only_trained_items(service):
    yield
    for item in ok(service.client.get("/items", params={"q": "extra"}))["items"]:
        if item["item_id"].startswith("extra"):
            ok(service.client.delete(path_of(item["item_id"])))


def test_the_page_loads_only_its_own_files_and_starts_with_a_list(page, service):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    policy = visit(page, service).headers["content-security-policy"]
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
    expect(page.locator("#lists")).to_contain_text("these are popular items")
    page.get_by_label("Remove never-sold").click()
    page.get_by_label("Search the catalogue").fill("alder classic printer")
    expect(page.locator("#found li")).to_have_count(1)
    page.locator("#found .pick").click()
    expect(results(page).first).to_contain_text("Ink Cartridge")

    page.get_by_label("Request time").hover()
    box = page.get_by_label("Request time").bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.775, box["y"] + box["height"] / 2, steps=5)
    expect(page.locator("#history output")).to_have_text("40 days later")
    expect(results(page).first).to_contain_text("Copy Paper")  # before the button is let go


def test_a_gap_moves_only_earlier_events_and_a_reload_loses_nothing(page, service):
    visit(page, service, "alder-pro-tent", PRINTER)
    slider = page.get_by_label("Gap after Alder Pro Tent")
    expect(results(page)).to_have_count(10)
    body = request_after(page, lambda: slider.press("End"))
    ages = [(event["item_id"], body["now"] - event["timestamp"]) for event in body["history"]]
    assert ages == [("alder-pro-tent", 360 * DAY + 10 * MINUTE), (PRINTER, 10 * MINUTE)]

    kind = page.get_by_label("What was done with Alder Pro Tent")
    disliked, bought = request_after(page, lambda: kind.select_option("dislike"))["history"]
    price = ok(service.client.get(path_of(PRINTER)))["attributes"]["price"]
    assert (disliked["event_type"], "order_id" in disliked) == ("dislike", False)
    assert (bought["event_type"], bought["value"], "order_id" in bought) == (
        "purchase",
        price,
        True,
    )

    page.locator("#found .pick").first.click()
    page.get_by_label("dense", exact=True).check()
    page.get_by_text("Add an item").click()
    page.locator("[name=title]").fill("Half a na")
    built = page.locator("#history li").all_text_contents()
    page.reload()
    expect(page.locator("#history li")).to_have_text(built)
    expect(results(page, "dense").locator(".why")).to_have_text([re.compile(r"\w")] * 10)
    expect(kind.first).to_have_value("dislike")
    expect(page.locator("[name=title]")).to_have_value("Half a na")
    visit(page, service, PRINTER)  # a link is followed, whatever was built
    expect(page.locator("#history .event")).to_have_count(1)


def test_modes_stand_side_by_side_as_the_api_answers_them(page, service):
    body = request_after(page, lambda: visit(page, service, PRINTER))
    for mode in MODES:
        page.get_by_label(mode, exact=True).check()
    for mode in MODES:
        items = ok(service.client.post("/recommend", json=body | {"mode": mode}))["items"]
        shown = [ok(service.client.get(path_of(item["item_id"]))) for item in items]
        rows = results(page, mode)
        expect(rows.locator(".name")).to_have_text([item["attributes"]["title"] for item in shown])
        codes = ["·".join(map(str, item["semantic_id"])) for item in shown]
        expect(rows.locator("code")).to_have_text(codes)
    expect(results(page, "generative").locator(".badge")).to_have_text(["predicted"] * 10)

    long_name = "Moisture Recovery for Dry, Damaged or Colour-Treated Hair, 33.8 Ounce Shampoo"
    names = page.locator(".name")
    names.evaluate_all("(names, text) => names.forEach(n => n.textContent = text)", long_name)
    for width in (1920, 1700, 1440, 1280, 1100, 760, 320):
        assert_fits(page, width)
        tops = {each.bounding_box()["y"] for each in page.locator("#lists section").all()}
        assert len(tops) == (1 if width > 800 else len(MODES))


def test_the_advice_after_adding_follows_the_ticked_modes(page, service):
    visit(page, service, PRINTER)
    expect(results(page).first).to_contain_text("Ink Cartridge")
    said = page.locator("#item-note")
    add_item(page, item_id=PRINTER, title="A mistake")
    expect(said).to_contain_text("is in the catalogue already")
    add_item(page, item_id="x" * 300)
    expect(said).to_have_text(re.compile(r"^Not added\. ID: [^`_]* 256 characters\.$"))

    press(page, "Copy the top result")
    page.get_by_label("generative", exact=True).check()
    page.get_by_label("hybrid", exact=True).uncheck()
    add_item(page, item_id="extra/ink?")
    expect(said).to_contain_text("Generative lists a new item only in a kept place. Tick")
    page.get_by_label("hybrid", exact=True).check()
    page.get_by_label("Keep places for new items").check()
    expect(said).to_contain_text(re.compile(r"arrived as number \d+ in hybrid"))
    expect(page.locator("#lists .added .badge")).to_have_text(["new", "new"])  # in both lists
    assert ok(service.client.get(path_of("extra/ink?")))["cold"]


def test_a_lost_answer_to_add_is_settled_and_a_retry_is_safe(page, service):
    visit(page, service, PRINTER)
    said = page.locator("#item-note")
    lose_next_answer(page, "**/items")
    add_item(page, item_id="extra-1", title="Ink")
    expect(said).to_contain_text("Added extra-1.")

    page.route("**/metrics", lambda route: route.abort())  # so the page can't find out by itself
    expect(page.locator("#outage")).to_be_visible()
    lose_next_answer(page, "**/items")
    add_item(page, item_id="extra-2")
    expect(said).to_contain_text("safe to add it again")
    assert service.client.get("/items/extra-2").is_success
    press(page, "Add item")
    expect(said).to_contain_text("Added extra-2.")


def test_any_found_item_can_be_viewed_hidden_and_deleted_once(page, service):
    register(service.client, new_ink("extra/1", title="One"), new_ink("extra/2", title="Two"))
    visit(page, service, PRINTER)
    page.get_by_label("Search the catalogue").fill("extra/")
    expect(page.locator("#found li")).to_have_count(2)
    page.locator("#found").get_by_label("Details of Two").dblclick()
    details, question = page.locator("#item-dialog"), page.locator("#confirm-dialog")
    expect(details).to_contain_text(re.compile("extra/2.*Alder.*12.5"))

    press(details, "Hide…")
    press(question, "Hide it")
    expect(page.locator("#found .badge")).to_have_text(["hidden", "new"])
    assert ok(service.client.get(path_of("extra/2")))["hidden"]
    press(details, "Show again")
    expect(page.locator("#found .badge")).to_have_text(["new", "new"])

    details.get_by_role("button", name="Delete…").dblclick()
    press(question, "Cancel")
    assert not ok(service.client.get(path_of("extra/2")))["hidden"]
    press(details, "Delete…")
    question.get_by_role("button", name="Delete it").dblclick()
    expect(details).to_contain_text("Deleted.")
    expect(page.locator("#found .name")).to_have_text(["One"])
    assert service.client.get(path_of("extra/2")).status_code == 404
    page.keyboard.press("Escape")
    expect(page.locator("#found").get_by_label("Details of One")).to_be_focused()


def test_a_double_click_acts_once_and_the_keyboard_keeps_its_place(page, service):
    visit(page, service, PRINTER, "alder-pro-tent", "alder-pro-printer")
    events = page.locator("#history .event")
    events.first.get_by_role("button").dblclick()
    expect(events).to_have_count(2)
    events.first.get_by_role("button").press("Enter")
    expect(events.get_by_role("button")).to_be_focused()

    for count, panel in enumerate(("#found", "#lists"), start=2):
        page.locator(f"{panel} .pick").nth(2).press("Enter")
        expect(events).to_have_count(count)
        stale = page.locator("#lists li").first.element_handle()
        page.get_by_label("Request time").dispatch_event("input")
        stale.wait_for_element_state("hidden")  # the lists have been drawn again
        expect(page.locator(f"{panel} .pick:focus")).to_have_count(1)


def test_item_text_is_shown_as_text(page, service):
    markup = "<b>Alder</b> Ink Cartridge <img src=icon.svg> &amp; " + "W" * 200
    item_ids = ["<i>ink</i>", ".."]
    register(service.client, *(new_ink(each, title=markup, sale={"a": "<b>"}) for each in item_ids))
    try:
        visit(page, service, *item_ids)
        expect(page.locator("#history .name")).to_have_text([markup, markup])
        expect(page.locator("#found .name").first).to_have_text(markup)
        # Have the service list these two, whatever it thinks of them.
        only = json.dumps(
            {"history": [], "candidates": item_ids, "include_attributes": True, "explain": True}
        )
        page.route("**/recommend", lambda route: route.continue_(post_data=only))
        press(page, "Clear")
        expect(results(page).locator(".name")).to_have_text([markup, markup])
        expect(results(page).locator("code")).to_have_text([re.compile(r"^\d+·")] * 2)
        assert_fits(page, 360)
        page.locator("#found .more").first.click()
        expect(page.locator("#item-name")).to_have_text(markup)
        expect(page.locator(":is(main, dialog) :is(b, i, img)")).to_have_count(0)
    finally:
        for item_id in item_ids:
            ok(service.client.delete(path_of(item_id)))


def test_a_model_with_given_vectors_one_mode_and_no_titles(page, trained_once, stories):
    with Service(bare_model(trained_once, stories)) as service:
        visit(page, service, "alder-printer")
        expect(page.locator("#modes label")).to_have_text(["dense"])
        expect(results(page, "dense").locator(".name")).to_have_text(
            [re.compile(r"^\w+-\w+$")] * 10
        )
        expect(page.locator("#history-note")).to_contain_text("ignores the request time")
        add_item(page, item_id="vector", embedding="1, 2")
        expect(page.locator("#item-note")).to_contain_text("Not added. Vector: must have 4 numbers")
        add_item(page, embedding="[1, 2, 3, -4e-1]")
        expect(page.locator("#item-note")).to_contain_text("Added")
        assert ok(service.client.get("/items/vector"))["cold"]
