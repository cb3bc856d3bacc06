"""The dashboard's Shop and Results views in headless Chromium."""

import re

from playwright.sync_api import expect

from tests.support.dashboard import assert_fits, go_to, press, visit
from tests.support.processes import Service
from tests.support.shop import INK, PRINTER, add_version, event, ok, record
from tigon_models.bundle.experiment import start_experiment


def rows(page, slot):
    return page.locator(f"#{slot} li")


def test_a_click_changes_that_users_lists_and_erasing_undoes_it(page, service):
    visit(page, service, view="shop", user="a/b")
    expect(rows(page, "for-you").locator(".badge")).to_have_text([re.compile("Popular|Trend")] * 8)
    clicked = rows(page, "for-you").locator(".name").first.text_content()
    rows(page, "for-you").locator(".pick").first.dblclick()
    expect(rows(page, "buy-again").locator(".name")).to_have_text([clicked])
    expect(page.locator("#for-you")).to_contain_text(re.compile(f"(Often with|Like) ?{clicked}"))
    assert len(ok(service.client.get("/users/a%2Fb"))["events"]) == 1
    for width in (1920, 1280, 760, 320):
        assert_fits(page, width)
    press(page, "Erase this user…")
    press(page, "Erase")
    expect(page.locator("#buy-again")).to_contain_text("Nothing yet")


def test_rules_shape_the_lists_and_the_cart_and_outlast_a_reload(page, service):
    visit(page, service, view="shop")
    page.get_by_label("Find an item for the cart").fill("alder classic printer")
    expect(page.locator("#cart-search li")).to_have_count(1)
    page.locator("#cart-search .pick").click()
    expect(rows(page, "together")).to_have_count(8)

    page.get_by_label("Filter", exact=True).check()
    page.get_by_label("Attribute").first.fill("brand")
    page.locator("#rule-form [name=value]").fill("Corvid")
    press(page, "Add rule")
    page.reload()
    for slot in ("for-you", "together"):
        expect(rows(page, slot).locator(".name")).to_have_text([re.compile("^Corvid")] * 8)
    expect(page.locator("#rule-fields")).to_contain_text('"brand": "Corvid"')

    page.get_by_label("Pin", exact=True).check()
    page.get_by_label("Find the item to pin").fill("alder classic ink")
    expect(page.locator("#pin-search li")).to_have_count(1)
    page.locator("#pin-search .pick").click()
    expect(page.locator("#for-you .warning")).to_contain_text(INK)
    page.get_by_label("Remove the rule: Only where").click()
    expect(rows(page, "for-you").first).to_contain_text(re.compile("Classic Ink.*Pinned"))

    first_page = rows(page, "for-you").locator(".name").all_text_contents()
    press(page.locator("#for-you"), "Next")
    expect(page.locator("#for-you")).to_contain_text("Page 2")
    assert not set(first_page) & set(rows(page, "for-you").locator(".name").all_text_contents())


def test_results_by_placement_and_the_running_experiment(page, model_dir):
    variant = add_version(model_dir)
    start_experiment(model_dir, variant, 0.25)
    with Service(model_dir) as service:
        body = {"user_id": "ann", "placement": "<b>home</b>"}
        answer = ok(service.client.post("/recommend", json=body))
        quoted = answer["recommendation_id"]
        record(service.client, event("ann", PRINTER, value=49.5, recommendation_id=quoted))
        visit(page, service, view="shop")
        expect(rows(page, "for-you")).to_have_count(8)
        go_to(page, "Results")
        totals = page.locator("#placement-report dd")
        expect(totals).to_have_text(["1", "0", "1", re.compile(r"^49\.5")])
        expect(page.locator("#placement-report bdi").first).to_have_text("<b>home</b>")
        for text in ("25% of users", variant, "Too early to tell"):
            expect(page.locator("#experiment-report")).to_contain_text(text)
        assert_fits(page, 320)
