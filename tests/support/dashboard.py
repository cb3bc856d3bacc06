"""Steps that the dashboard's browser tests share."""

from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

WIDE, PHONE = {"width": 1440, "height": 1000}, {"width": 375, "height": 800}
wide_and_on_a_phone = pytest.mark.parametrize("screen", [WIDE, PHONE], ids=["wide", "phone"])


def visit(page, service, *item_ids, view="playground", **query):
    query = urlencode({"item": item_ids} | query, doseq=True)
    return page.goto(f"{service.url}/dashboard?{query}#{view}")


def go_to(page, view):
    page.get_by_role("navigation").get_by_role("link", name=view).click()


def results(page, mode="hybrid"):
    return page.get_by_label(f"{mode} list").locator("li")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def request_after(page, action):
    """Return the body of the first /recommend that `action` causes."""
    with page.expect_request("**/recommend") as caught:
        action()
    return caught.value.post_data_json


def add_item(page, **fields):
    expect(page.locator("#new-item")).to_be_visible()
    if not page.locator("#item-form").is_visible():
        page.get_by_text("Add an item").click()
    for name, text in fields.items():
        page.locator(f"#item-form [name={name}]").fill(text)
    press(page, "Add item")


def give_key(page, key):
    page.get_by_label("Key", exact=True).fill(key)
    press(page, "Use this key")


def lose_next_answer(page, pattern):
    """The service gets the request, and the page never hears of it."""

    def lose(route):
        route.fetch()
        route.abort()

    page.route(pattern, lose, times=1)


def assert_fits(page, width):
    """At this width nothing scrolls sideways, and no item's name is cut."""
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    is_cut = """names => names.filter(name => {
        const [box, holder] = [name, name.closest("li")].map(n => n.getBoundingClientRect());
        return name.scrollWidth > name.clientWidth || name.scrollHeight > name.clientHeight
            || box.right > holder.right || box.bottom > holder.bottom;
    }).map(name => name.textContent)"""
    assert page.locator(".name:visible").evaluate_all(is_cut) == []


def names(scope):
    return scope.locator(".ranked .name")


def confirm(page, action):
    press(page.locator("#confirm-dialog"), action)


def find(scope, label, text):
    """Search, and take the first match."""
    scope.get_by_label(label, exact=True).fill(text)
    scope.get_by_label(label, exact=True).press("Enter")


def add_rule(scope, kind, item=None, **fields):
    """`fields` are the form's, by name."""
    press(scope, "Add a rule…")
    dialog = scope.page.locator("#rule-dialog")
    dialog.get_by_label(kind, exact=True).check()
    for name, value in fields.items():
        control = dialog.locator(f"[name={name}]")
        (control.select_option if name in ("operator", "setting") else control.fill)(str(value))
    if item:
        find(dialog, "Find the item", item)
    else:
        press(dialog, "Add rule")
    expect(dialog).to_be_hidden()


_SMALL_TARGETS = """controls => controls.map(each => each.closest("label") ?? each).filter(each => {
    const { width, height } = each.getBoundingClientRect();
    return Math.min(width, height) < 43.5;
}).map(each => each.outerHTML.slice(0, 100))"""

# WCAG's contrast ratio. A canvas lays each translucent colour over those behind it.
_FAINT_TEXTS = """nodes => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const known = {};
    const luminance = colours => known[colours] ??= measure(colours);
    function measure(colours) {
        for (canvas.fillStyle of colours) canvas.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(v => v / 255)
            .map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    }
    const behind = n => !n ? [] : [...behind(n.parentElement), getComputedStyle(n).backgroundColor]
        .filter(colour => colour !== "rgba(0, 0, 0, 0)");
    const hasText = n => [...n.childNodes].some(child => child.nodeType === 3 && child.data.trim());
    return nodes.filter(n => hasText(n) && n.checkVisibility()).filter(n => {
        const ratio = luminance(behind(n)) / luminance([...behind(n), getComputedStyle(n).color]);
        return Math.max(ratio, 1 / ratio) < 4.5;
    }).map(n => n.textContent);
}"""


def assert_usable(page):
    """All fits and can be read, by day and by night. On a phone, a finger can hit each control."""
    size = page.viewport_size
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        assert page.locator("body *").evaluate_all(_FAINT_TEXTS) == []
    if size == PHONE:
        controls = page.locator(":is(a, button, input, select, summary):visible")
        assert controls.evaluate_all(_SMALL_TARGETS) == []
        assert_fits(page, 320)
    assert_fits(page, size["width"])
    page.set_viewport_size(size)
