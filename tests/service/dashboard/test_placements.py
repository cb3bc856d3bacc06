"""The dashboard's Placements view in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import (
    add_rule,
    assert_usable,
    confirm,
    find,
    lose_next_answer,
    names,
    press,
    visit,
    wide_and_on_a_phone,
)
from tests.support.shop import INK, PRINTER, event, ok, record


@pytest.fixture
def name(request):
    """A placement of this test's own, whose name must stay text."""
    return "<b>" + re.sub(r"\W", "", request.node.name)[-24:] + " #?"


@pytest.fixture
def path(name):
    return "/placements/" + name.replace("#?", "%23%3F")


def open_editor(page, service, name):
    visit(page, service, view="placements")
    find(page, "Name of a new placement", name)
    expect(page.locator("#editor-name")).to_have_text(name)


@wide_and_on_a_phone
def test_edit_preview_save_and_go_back(page, service, name, path):
    record(service.client, event("previewed", PRINTER))
    open_editor(page, service, name)
    rules, preview = page.locator("#placement-rules"), page.locator("#preview")
    note = page.locator("#editor-note")
    add_rule(rules, "Setting", setting="k", amount=3)
    add_rule(rules, "Filter", attribute="brand", value="Alder")
    expect(names(preview)).to_have_text([re.compile("^Alder")] * 3)
    assert service.client.get(path).status_code == 404
    press(page, "Save")
    expect(note).to_contain_text("Saved as revision 1")

    press(page, "Add a campaign")
    campaign = page.locator(".campaign")
    for label, text in {"Name": "spring", "First": "2090-03-01", "Last": "2090-03-07"}.items():
        campaign.get_by_label(label).fill(text)
    add_rule(campaign, "Pin", item="alder pro tent", position=2)
    page.reload()  # a draft is kept
    expect(campaign).to_contain_text("from 1 Mar 2090 to 7 Mar 2090")
    with page.expect_request(lambda it: '"user_id":"previewed"' in (it.post_data or "")):
        preview.get_by_label("User").fill("previewed ")
    preview.get_by_label("Date").fill("2090-03-08")
    expect(preview).to_contain_text("No campaign is on that day.")
    preview.get_by_label("Date").fill("2090-03-07")
    expect(preview.locator(".ranked li").nth(1)).to_contain_text("Alder Pro TentPinned")
    preview.get_by_label("List").select_option("together")
    find(preview, "Find the page's item", PRINTER)
    expect(names(preview)).to_have_count(3)
    page.get_by_text("What a page may read").click()
    page.locator("#visible-attributes").get_by_label("title").check()
    press(page, "Save")
    expect(note).to_contain_text("Saved as revision 2")
    assert_usable(page)
    stored = ok(service.client.get(path))
    pin = {"pin": [{"item_id": "alder-pro-tent", "position": 2}]}
    spring = {"name": "spring", "from": "2090-03-01", "until": "2090-03-08", "rules": pin}
    assert stored["rules"] == {"k": 3, "filter": {"brand": "Alder"}}
    assert (stored["campaigns"], stored["attributes"]) == ([spring], ["title"])

    press(page, "Go back to revision 1")
    confirm(page, "Go back")
    expect(note).to_contain_text("now revision 3")
    expect(campaign).to_have_count(0)
    assert ok(service.client.get(path))["campaigns"] == []
    press(page, "Delete…")
    confirm(page, "Delete it")
    expect(note).to_have_text("Deleted.")
    press(page, "Go back to revision 2")
    confirm(page, "Go back")
    expect(campaign).to_have_count(1)
    assert ok(service.client.get(path))["campaigns"] == [spring]
    press(rules, "Add a rule…")
    assert_usable(page)


def test_two_editors_never_overwrite_each_other_in_silence(page, service, name, path):
    def stored():
        return ok(service.client.get(path))

    # What the form can't make must come through an edit unchanged.
    rules = {"beam": 7, "filter": {"price": {"gt": 1}}}
    sale = {"name": "sale", "from": 1772357400, "until": "2026-03-08T18:00", "rules": {"k": 2}}
    ok(service.client.put(path, json={"rules": rules, "campaigns": [sale]}))
    open_editor(page, service, name)
    form, conflict = page.locator("#placement-rules"), page.locator("#conflict")
    expect(page.locator(".campaign")).to_contain_text("09:30 UTC to 8 Mar 2026, 18:00 UTC")
    add_rule(form, "Leave out", item=INK)
    ok(service.client.put(path, json={"rules": {"k": 5}}))
    press(page, "Save")
    expect(conflict).to_contain_text("Show 5 items")
    assert stored()["rules"] == {"k": 5}
    press(conflict, "Replace it with mine")
    expect(page.locator("#editor-note")).to_contain_text("Saved as revision 3")
    assert (stored()["rules"], stored()["campaigns"]) == (rules | {"exclude": [INK]}, [sale])

    add_rule(form, "Limit", attribute="brand")
    ok(service.client.put(path, json={"rules": {"k": 6}}))
    press(page, "Save")
    press(conflict, "Keep theirs…")
    confirm(page, "Discard them")
    expect(form.locator(".item")).to_have_text(["Show 6 items"])

    add_rule(form, "Limit", attribute="brand")
    lose_next_answer(page, re.compile(r"/placements/[^/]+%3F$"))
    press(page, "Save")
    expect(page.locator("#editor-state")).to_contain_text("revision 5")
    expect(conflict).to_be_hidden()

    add_rule(form, "Filter", attribute="price", value="cheap")
    press(page, "Save")
    expect(page.locator("#editor-note.failed")).to_contain_text("Filter: asks for a text value")
    assert stored()["revision"] == 5
