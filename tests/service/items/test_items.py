"""Registering, reading, changing, hiding and deleting items."""

import pytest

from tests.support.processes import Service, wait_until
from tests.support.shop import (
    AFTER_PRINTER,
    BOUGHT_AT,
    add_version,
    bare_model,
    listed_anywhere,
    new_ink,
    ok,
    path_of,
    recommended,
    refused,
    register,
)
from tigon_models.bundle.directory import ModelDirectory

EMBEDDINGS = "tigon_stage_duration_seconds_count"
TENT_TEXT = {"title": "Alder Classic Tent", "categories": "Outdoors > Tent"}


def test_a_new_item_is_recommended_and_counts_in_a_history_at_once(client):
    (shown,) = register(client, new_ink("fresh", colour="teal"))
    assert shown == ok(client.get("/items/fresh"))
    assert (shown["cold"], shown["hidden"], shown["attributes"]["colour"]) == (True, False, "teal")
    assert len(shown["semantic_id"]) == len(ok(client.get("/model"))["code_sizes"])

    answer = ok(client.post("/recommend", json=AFTER_PRINTER | {"filter": {"colour": "teal"}}))
    assert [(item["item_id"], item["source"]) for item in answer["items"]] == [("fresh", "new")]
    history = [{"item_id": "fresh", "timestamp": BOUGHT_AT}]
    answer = ok(client.post("/recommend", json={"history": history}))
    assert (answer["fallback"], answer["unknown_items"]) == (False, [])
    ok(client.delete("/items/fresh"))


@pytest.fixture(params=["trained", "registered"])
def item_id(request, client):
    if request.param == "registered":
        return register(client, new_ink(request.node.name))[0]["item_id"]
    return ok(client.get("/items", params={"q": "eco guitar strings"}))["items"][0]["item_id"]


def test_a_patch_changes_only_what_it_names(client, item_id):
    before = ok(client.get(path_of(item_id)))
    after = ok(client.patch(path_of(item_id), json={"price": None, "sale": item_id}))
    del before["attributes"]["price"]
    before["attributes"]["sale"] = item_id
    assert after == before == ok(client.get(path_of(item_id)))
    assert recommended(client, filter={"sale": item_id}) == [item_id]
    assert recommended(client, filter={"sale": item_id, "price": {"gt": 0}}) == []


def test_a_hidden_item_is_listed_nowhere_but_counts_in_a_history(client, item_id):
    history = [{"item_id": item_id, "timestamp": BOUGHT_AT}]
    before = recommended(client, history=history)
    assert ok(client.patch(path_of(item_id), json={"hidden": True}))["hidden"]
    assert ok(client.patch(path_of(item_id), json={"price": 1}))["hidden"]
    assert item_id not in listed_anywhere(client)
    assert recommended(client, history=history) == before
    ok(client.patch(path_of(item_id), json={"hidden": False}))
    assert item_id in listed_anywhere(client)


def test_a_deleted_item_is_gone_until_it_is_registered_again(client, item_id):
    attributes = ok(client.get(path_of(item_id)))["attributes"]
    ok(client.delete(path_of(item_id)))
    assert item_id not in listed_anywhere(client)
    for method in ("GET", "PATCH", "DELETE"):
        refused(client.request(method, path_of(item_id), json={}), 404)

    (revived,) = register(client, {"item_id": item_id, "title": attributes["title"]})
    assert revived["attributes"] == {"title": attributes["title"]}
    assert item_id in listed_anywhere(client)


def test_only_changed_text_is_embedded(service, client):
    def embeddings_after(method, **attributes):
        before = service.metric(EMBEDDINGS, stage="embed")
        ok(client.request(method, "/items", json={"items": [new_ink("feed", **attributes)]}))
        return service.metric(EMBEDDINGS, stage="embed") - before

    assert embeddings_after("POST") == 1
    assert embeddings_after("POST") == embeddings_after("PATCH", in_stock=False) == 0
    assert embeddings_after("PATCH", **TENT_TEXT) == 1
    assert "tent" in ok(client.post("/similar", json={"item_id": "feed"}))["items"][0]["item_id"]


def test_bulk_calls_are_all_or_nothing(client):
    register(client, new_ink("bulk-1"), new_ink("bulk-2"))
    feed = [{"item_id": "bulk-1", "price": 1}, {"item_id": "bulk-2", "price": 2}]
    response = client.patch("/items", json={"items": [*feed, {"item_id": "bulk-3", "price": 3}]})
    assert refused(response, 404).startswith("items[2].item_id")
    assert ok(client.get("/items/bulk-1"))["attributes"]["price"] == 12.5
    changed = ok(client.patch("/items", json={"items": feed}))["items"]
    assert [item["attributes"]["price"] for item in changed] == [1, 2]


@pytest.mark.parametrize(
    "item_id",
    ["a/b", "/", "a/", "..", "a b?c#d%2F", "line\n", "\0", "商品🧴", "007", "x" * 256],
    ids=ascii,
)
def test_any_legal_id_works_on_every_route(client, item_id):
    register(client, new_ink(item_id))
    assert ok(client.get(path_of(item_id)))["item_id"] == item_id
    assert ok(client.patch(path_of(item_id), json={"price": 3}))["item_id"] == item_id
    assert recommended(client, candidates=[item_id]) == [item_id]
    assert recommended(client, candidates=[item_id], exclude=[item_id]) == []
    ok(client.post("/similar", json={"item_id": item_id}))
    assert ok(client.delete(path_of(item_id))) == {"item_id": item_id, "deleted": True}


def test_a_json_integer_is_its_decimal_string(client):
    register(client, new_ink(12345678901234567890123))
    assert recommended(client, candidates=[12345678901234567890123]) == ["12345678901234567890123"]


def test_the_catalogue_can_be_searched(client):
    found = ok(client.get("/items", params={"q": "corvid ZOOM", "limit": 3}))["items"]
    assert len(found) == 3
    assert all("Corvid" in item["attributes"]["title"] and not item["cold"] for item in found)
    assert refused(client.get("/items", params={"limit": 0}), 422).startswith("limit")


def test_a_cold_item_without_text_gets_a_warning_until_it_has_some(client):
    blank, described = register(client, {"item_id": "blank", "name": "Ink"}, new_ink("described"))
    assert blank["warning"] == "placed without text: give it one of title, brand, categories"
    assert "warning" not in described
    assert "warning" not in ok(client.patch("/items/blank", json={"title": "Ink"}))


def test_a_model_of_given_vectors_takes_only_usable_ones(trained_once, stories):
    vector = [1.0, 0.0, 0.0, 0.0]
    with Service(bare_model(trained_once, stories)) as service:
        client = service.client
        for bad, cause in (
            (None, "required"),
            (vector[1:], "4 numbers"),
            ([0] * 4, "zero"),
            ([1e300] * 4, "finite"),
        ):
            items = [{"item_id": "good", "embedding": vector}, {"item_id": "x", "embedding": bad}]
            message = refused(client.post("/items", json={"items": items}), 422)
            assert message.startswith("items[1].embedding")
            assert cause in message
        refused(client.get("/items/good"), 404)

        register(client, *({"item_id": twin, "embedding": vector} for twin in "ab"))
        register(client, {"item_id": "b", "title": "replacing it keeps its vector"})
        ok(client.patch("/items/b", json={"title": "text doesn't move it"}))
        assert ok(client.post("/similar", json={"item_id": "a"}))["items"][0]["item_id"] == "b"

        register(client, {"item_id": "huge", "embedding": [9e18] * 4})
        for item_id in ("a", "huge"):
            history = [{"item_id": item_id, "timestamp": BOUGHT_AT}]
            items = ok(client.post("/recommend", json={"history": history, "k": 99}))["items"]
            assert len(items) == len(stories.items) + 2
            assert all(isinstance(item["score"], float) for item in items)


def test_swaps_between_text_and_given_vectors_lose_nothing_silently(
    model_dir, trained_once, stories
):
    directory = ModelDirectory(model_dir)
    texts, vectors = directory.current(), add_version(model_dir, bare_model(trained_once, stories))
    with Service(model_dir) as service:
        client = service.client

        def serve(version):
            directory.activate(version)
            ok(client.post("/model/reload"))

        register(client, new_ink("ink"))
        serve(vectors)
        assert "needs an `embedding`" in ok(client.get("/items/ink"))["warning"]
        assert "item 'ink': never recommended" in service.log()
        assert "required" in refused(client.post("/items", json={"items": [new_ink("ink")]}), 422)
        ok(client.patch("/items/ink", json={"embedding": [1, 2, 3, 4]}))

        serve(texts)
        ok(client.patch("/items/ink", json=TENT_TEXT))
        assert "tent" in ok(client.post("/similar", json={"item_id": "ink"}))["items"][0]["item_id"]
        serve(vectors)
        assert recommended(client, candidates=["ink"]) == ["ink"]


def test_a_cold_item_retires_at_the_set_age(shop_model):
    with Service(shop_model, max_cold_age_days=4 / 86_400) as service:
        register(service.client, new_ink("fad"))
        assert recommended(service.client, candidates=["fad"]) == ["fad"]
        wait_until(lambda: not recommended(service.client, candidates=["fad"]))
        assert ok(service.client.get("/items/fad"))["cold"]
