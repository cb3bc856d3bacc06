"""A simulated shop where what is bought together reads nothing alike."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from tests.support.planted import START, listed, open_ranker, registered, store
from tigon_models.errors import RequestError
from tigon_models.query import Selection
from tigon_models.timestamps import DAY

GOES_WITH = {
    "laser printer": "toner cartridge",
    "espresso machine": "coffee beans",
    "road bicycle": "safety helmet",
    "acoustic guitar": "nylon strings",
}
MAKES = ("alder", "birch", "cedar")
BAG = "carrier bag"


def simulate():
    """An order has a product and a supply for it, each of any make, and often a bag."""
    rng, rows = np.random.default_rng(0), []
    for order in range(2400):
        product = rng.choice(list(GOES_WITH))
        lines = [f"{rng.choice(MAKES)} {each}" for each in (product, GOES_WITH[product])]
        time, user = START + int(rng.integers(90 * DAY)), int(rng.integers(600))
        rows += [(user, line, time, order) for line in lines + [BAG] * (rng.random() < 0.15)]
    events = pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "order_id"], orient="row")
    items = events.select("item_id", title="item_id").unique(maintain_order=True)
    return SimpleNamespace(events=events, items=items)


@pytest.fixture
def ranker(trained_once):
    return open_ranker(trained_once("together", {"training.steps": 40}, data=simulate()))


def together(ranker, *item_ids, **fields):
    return listed(ranker.together(item_ids, Selection(**fields)))


def of_all_makes(*kinds):
    return {f"{make} {kind}" for make in MAKES for kind in kinds}


@pytest.mark.parametrize(("product", "supply"), GOES_WITH.items())
def test_complements_lead_and_look_alikes_do_not(ranker, product, supply):
    assert ranker.bundle.manifest.together_features
    found = together(ranker, f"alder {product}", k=4)
    assert set(found[:3]) == of_all_makes(supply)
    assert found[3] == BAG


def test_a_cart_gets_what_goes_with_each_item_in_any_order(ranker):
    cart = ["alder laser printer", "birch road bicycle"]
    found = together(ranker, *cart, k=7)
    assert set(found) == of_all_makes("toner cartridge", "safety helmet") | {BAG}
    assert together(ranker, *cart[::-1], cart[0], k=7) == found


def test_an_item_without_events_borrows_from_its_neighbours_by_text(ranker):
    store(ranker, registered("new", {"title": "dogwood espresso machine"}))
    assert set(together(ranker, "new", k=3)) == of_all_makes("coffee beans")


def test_a_new_supply_goes_with_a_product_and_a_new_product_does_not(ranker):
    store(
        ranker,
        registered("new toner", {"title": "dogwood toner cartridge"}),
        registered("new printer", {"title": "dogwood laser printer"}),
    )
    found = together(ranker, "alder laser printer", k=5)
    assert "new toner" in found
    assert "new printer" not in found


def test_the_cart_is_left_out_and_unknown_items_are_named(ranker):
    answer = ranker.together(["alder laser printer", "lost"], Selection(k=100))
    assert answer.unknown_items == ["lost"]
    assert len(answer.items) == len(of_all_makes(*GOES_WITH, *GOES_WITH.values()))
    assert "alder laser printer" not in listed(answer)


@pytest.mark.parametrize(
    ("item_ids", "cause"), [([], "at least one"), (BAG, "a list"), (["lost"], "no such item")]
)
def test_a_cart_needs_a_known_item(ranker, item_ids, cause):
    with pytest.raises(RequestError, match=cause):
        ranker.together(item_ids, Selection())


@pytest.mark.parametrize("recipe", ["tigon", "tiger"])
def test_sessions_stand_in_for_baskets(story_model, recipe):
    """A card follows a camera within the half hour, and a lens after forty days."""
    assert together(open_ranker(story_model(recipe)), "alder-camera", k=1) == ["alder-card"]
