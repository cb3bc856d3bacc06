"""A static page of another origin, in a real browser."""

from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.service.dashboard.conftest import browser, page, screen  # noqa: F401
from tests.support.processes import Service, wait_until
from tests.support.shop import ok, register

PRINTER = "alder-plus-printer"
HOSTILE = {
    "item_id": 'x"/><b>',
    "title": '<img src=x onerror="throw 1">',
    "url": "javascript:throw 2",
    "image": "javascript:throw 3",
    "margin": 0.4,
}
PAGES = {
    "index.html": """
        <div data-tigon="home" data-link="product.html?id={item_id}"></div>
        <script src="TIGON/client.js"></script>""",
    "product.html": f"""
        <main data-tigon-view="{PRINTER}"></main>
        <ul style="display: grid" data-tigon="home" data-similar="{PRINTER}">
          <template><li><a data-text="title"></a><img data-src="image"></li></template></ul>
        <div data-tigon="empty" style="display: flex"><h2>More</h2></div>
        <script src="TIGON/client.js"></script>""",
}


@pytest.fixture(scope="module")
def site(stored_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        origin = f"http://127.0.0.1:{server.server_port}"
        with Service(stored_model, api_key="key", browser_origins=origin) as service:
            (client := service.client).headers["Authorization"] = "Bearer key"
            register(client, HOSTILE)
            rules = {"k": 3, "pin": [{"item_id": HOSTILE["item_id"], "position": 1}]}
            home = {"rules": rules, "attributes": ["title", "url", "image"]}
            ok(client.put("/placements/home", json=home))
            ok(client.put("/placements/empty", json={"rules": {"candidates": []}}))
            for name, text in PAGES.items():
                (folder / name).write_text(text.replace("TIGON", service.url))
            yield SimpleNamespace(origin=origin, client=client)
        server.shutdown()


def test_a_page_shows_a_placement_and_sends_its_clicks_and_views(site, page):  # noqa: F811
    def events_of(user_id, count):
        def stored():
            return ok(site.client.get(f"/users/{user_id}"))["events"]

        wait_until(lambda: page.wait_for_timeout(10) or len(stored()) == count)
        return stored()

    page.goto(f"{site.origin}/index.html")
    expect(cards := page.locator(".tigon-item")).to_have_count(3)
    expect(cards.first).to_have_text(HOSTILE["title"])
    visitor = page.evaluate("Tigon.visitorId()")
    clicked = cards.nth(1).get_attribute("data-tigon-item")
    cards.nth(1).click()

    expect(page.locator("li a").first).to_have_text(HOSTILE["title"])
    assert page.url.endswith(f"product.html?id={clicked}")
    expect(page.locator("h2")).to_be_hidden()
    expect(page.locator("ul")).to_have_css("display", "grid")
    assert page.locator("li [href], li [src], b").count() == 0
    events = {each["event_type"]: each for each in events_of(visitor, 2)}
    assert (events["click"]["item_id"], events["view"]["item_id"]) == (clicked, PRINTER)
    assert len(ok(site.client.get("/shown", params={"user_id": visitor}))["lists"]) == 2
    assert ok(site.client.get("/results?placement=home"))["placements"][0]["clicks"] >= 1

    refusal = page.evaluate("Tigon.send('purchase', 'a').catch((error) => error.status)")
    assert refusal == 403
    token = ok(site.client.post("/tokens", json={"user_id": "ann"}))["token"]
    page.evaluate("(token) => (Tigon.identify(token), Tigon.send('cart', 'a'))", token)
    assert events_of("ann", 1)[0]["event_type"] == "cart"


def test_a_visitor_with_a_token_that_no_longer_works_gets_another(site, page):  # noqa: F811
    page.goto(f"{site.origin}/index.html")
    expect(page.locator(".tigon-item")).to_have_count(3)
    page.evaluate("""localStorage.setItem(localStorage.key(0), '{"token": "tigon1.a.b"}')""")
    page.reload()
    expect(page.locator(".tigon-item")).to_have_count(3)
