"""The dashboard's Shop view in headless Chromium."""

import re
from collections import Counter

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import (
    add_rule,
    assert_fits,
    assert_usable,
    confirm,
    find,
    lose_next_answer,
    names,
    press,
    visit,
    wide_and_on_a_phone,
)
from tests.support.shop import INK, PRINTER, event, ok, path_of, record

CART = "Find an item for the cart"


def events_of(service, user_id):
    return ok(service.client.get(f"/users/{user_id}"))["events"]


def credited(service):
    days = ok(service.client.get("/results"))["by_day"]
    return [sum(day[name] for day in days) for name in ("clicks", "carts", "orders", "value")]


def settle(page):
    """Wait until no list is being asked for."""
    expect(page.locator(".slot[aria-busy=false]")).to_have_count(3)


def enter(page, user_id):
    find(page, "User ID", user_id)


@wide_and_on_a_phone
def test_views_carts_orders_and_dislikes_are_what_they_say(page, service):
    user = f"buyer%2F{page.viewport_size['width']}"
    before = credited(service)
    visit(page, service, view="shop", user=user.replace("%2F", "/"))
    listed, note = page.locator("#for-you"), page.locator("#user-note")
    viewed = names(listed).first.text_content()
    listed.locator(".pick").first.dblclick()
    expect(listed).to_contain_text(re.compile(f"(Often with|Like) ?{viewed}"))
    settle(page)
    disliked = names(listed).first.text_content()
    press(listed, f"Not interested: {disliked}")
    expect(note).to_contain_text("Stored a dislike")
    expect(names(listed).get_by_text(disliked, exact=True)).to_have_count(0)

    for count, text in enumerate(("alder classic tent", PRINTER, INK), start=1):
        find(page, CART, text)
        expect(page.locator("#cart-items li")).to_have_count(count)
    press(page, "Take out Alder Classic Tent")
    expect(page.locator("#cart-items li")).to_have_count(2)
    expect(names(page.locator("#together"))).to_have_count(8)
    assert_usable(page)
    lose_next_answer(page, "**/events")
    press(page, "Buy")
    expect(page.locator("#cart-note")).to_contain_text("safe to try again")
    press(page, "Buy")
    expect(page.locator("#cart-note")).to_have_text("Stored an order of 2 items.")
    expect(page.locator("#buy-again .badge")).to_have_text(["Bought before"] * 2)

    stored = events_of(service, user)
    counts = {"view": 1, "dislike": 1, "cart": 3, "remove_from_cart": 1, "purchase": 2}
    assert Counter(each["event_type"] for each in stored) == counts
    lines = [each for each in stored if each["event_type"] == "purchase"]
    assert len({line["order_id"] for line in lines}) == 1
    for line in lines:
        price = ok(service.client.get(path_of(line["item_id"])))["attributes"]["price"]
        assert line["value"] == pytest.approx(price)
    assert credited(service) == before

    press(page, "Erase this user…")
    confirm(page, "Erase")
    expect(page.locator("#buy-again")).to_contain_text("Nothing yet")
    assert events_of(service, user) == []


def test_a_visitor_is_followed_from_any_list_and_a_login_carries_their_clicks(page, service):
    page.add_init_script(  # a cart that an earlier user of the tab left
        f"""sessionStorage["tigon-1-cart"] ??= '[{{"item_id": "{PRINTER}", "attributes": {{}}}}]'"""
    )
    visit(page, service, view="shop")
    listed = page.locator("#for-you")
    expect(names(listed)).to_have_count(8)
    popular = names(listed).all_text_contents()
    page.locator("#together .pick").first.click()
    expect(names(listed)).not_to_have_text(popular)
    listed.locator(".pick").first.click()
    expect(page.locator("#user-note")).to_contain_text("Stored a view")

    enter(page, "   ")
    expect(page.locator("#user-note.failed")).to_contain_text("more than spaces")
    enter(page, "ann ")
    expect(page.locator("#user-note")).to_have_text(
        "Logged in as ann, with the visitor's 2 events."
    )
    assert sorted(each["event_type"] for each in events_of(service, "ann")) == ["cart", "view"]
    expect(page).to_have_url(re.compile(r"\?user=ann#shop$"))

    enter(page, "bo&b")  # a user's events stay theirs
    expect(page).to_have_url(re.compile(r"\?user=bo%26b#shop$"))
    assert (len(events_of(service, "ann")), events_of(service, "bo&b")) == (2, [])
    press(page, "New visitor")
    expect(page).to_have_url(re.compile(r"/dashboard#shop$"))


def test_next_continues_the_same_list_whatever_is_clicked_meanwhile(page, service):
    visit(page, service, view="shop", user="pager")
    add_rule(page.locator("#rules"), "Limit", attribute="brand", most=4)
    add_rule(page.locator("#rules"), "Boost", attribute="brand", value="Corvid", factor=5)
    find(page, CART, PRINTER)
    listed, together = page.locator("#for-you"), page.locator("#together")
    together.locator(".pick").first.click()
    expect(page.locator("#cart-items li")).to_have_count(2)
    settle(page)
    seen = names(listed).all_text_contents()
    for number, clicked in ((2, listed), (3, together)):
        press(listed, "Next")
        expect(listed).to_contain_text(f"Page {number}")
        seen += (on_page := names(listed).all_text_contents())
        with page.expect_response("**/recommend"):
            clicked.locator(".pick").first.click()
        settle(page)
        expect(names(listed)).to_have_text(on_page)
    assert len(set(seen)) == len(seen) > 16
    assert max(Counter(name.split()[0] for name in seen).values()) == 4
    press(listed, "Start again")
    expect(listed).to_contain_text("Page 1")


def test_rules_add_up_say_what_is_amiss_and_outlast_a_reload(page, service):
    record(service.client, event("ruled", "alder-pro-tent"))
    visit(page, service, view="shop", user="ruled")
    rules, listed = page.locator("#rules"), page.locator("#for-you")
    expect(page.locator("#buy-again .badge")).to_have_text(["Seen before"])
    add_rule(rules, "Pin", item=PRINTER)
    expect(listed.locator("li").first).to_contain_text(re.compile("Classic Printer.*Pinned"))
    settle(page)
    expect(page.locator("#shop-view .warning")).to_have_count(0)

    add_rule(rules, "Filter", attribute="categories", value="Office")
    add_rule(rules, "Filter", attribute="categories", operator="not", value="Printer")
    add_rule(rules, "Boost", attribute="brand", value="corvid")
    page.reload()
    expect(rules.locator("li")).to_have_count(4)
    expect(names(listed)).to_have_text([re.compile("(Cartridge|Paper)$")] * 8)
    expect(listed.locator(".warning")).to_have_text(
        [
            "Boost: no item has 'corvid'; did you mean 'Corvid'?",
            re.compile("^Pin: Alder Classic Printer is left out"),
        ]
    )
    page.get_by_label("Remove the rule: Only where categories is not").click()
    expect(page.locator("#rule-fields")).to_contain_text('"categories": "Office"')
    for width in (1920, 1280, 760):
        assert_fits(page, width)


def test_a_hidden_item_is_marked_in_the_cart_and_can_be_found_again(page, service):
    visit(page, service, view="shop", user="hider")
    hidden, details = page.locator("#hidden-search"), page.locator("#item-dialog")
    expect(hidden).to_contain_text("No item is hidden.")
    find(page, CART, INK)
    page.locator("#cart-items .more").click()
    press(details, "Hide…")
    confirm(page, "Hide it")
    try:
        expect(page.locator("#cart-items .badge")).to_have_text("hidden")
        page.reload()
        expect(hidden.locator(".name")).to_have_text(["Alder Classic Ink Cartridge"])
        hidden.locator(".pick").click()
        press(details, "Show again")
        expect(hidden).to_contain_text("No item is hidden.")
        expect(page.locator("#cart-items .badge")).to_have_count(0)
    finally:
        ok(service.client.patch(path_of(INK), json={"hidden": False}))
