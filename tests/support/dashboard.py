"""Steps that the dashboard's browser tests share."""

from urllib.parse import urlencode

from playwright.sync_api import expect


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
