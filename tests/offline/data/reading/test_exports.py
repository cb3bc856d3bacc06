"""Invented files in the shapes that real systems export, one folder of `exports` for each."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.offline.features.test_languages import Listener
from tests.offline.features.test_text_encoders import write_encoder
from tigon_models.attributes import value_at
from tigon_models.errors import InputError
from tigon_models.text.encoders import HashedEncoder
from tigon_models.text.sentence import sentence, text_values
from tigon_offline.config.schema import TextConfig
from tigon_offline.data.reading.findings import Findings
from tigon_offline.data.reading.items import read_further_items
from tigon_offline.features.encoders.choice import choose_encoder

EXPORTS = Path(__file__).parent / "exports"
RATINGS = {"header": ("user_id", "item_id", "rating", "timestamp")}


@pytest.fixture
def export(read):
    def export(folder, events="events.csv", items=None, **options):
        return read(EXPORTS / folder / events, items and EXPORTS / folder / items, **options)

    return export


def counts(reading, *names):
    facts = reading.report.describe()
    return tuple(facts[name] for name in names or ("events", "users", "items"))


def skipped(reading):
    return {entry.reason: entry.count for entry in reading.report.findings.skipped}


@pytest.mark.parametrize(
    ("folder", "events", "items", "options"),
    [
        ("algolia-names", "events.csv", None, {}),
        ("ga4-nested", "events.json", None, {}),
        (
            "ga4-nested",
            "events.json",
            None,
            {"user_column": "user_pseudo_id", "item_column": "items.item_id"},
        ),
        ("ga4-sparse-user", "events.csv", None, {}),
        ("magento-store-views", "events.csv", "export_catalog_product.csv", {}),
        ("metarank-stream", "events.jsonl", None, {}),
        (
            "movielens-100k-items",
            "u.data",
            "u.item",
            RATINGS | {"catalogue_header": ("item_id", "title")},
        ),
        ("movielens-1m", "ratings.dat", None, RATINGS),
        ("mysql-backslash", "events.csv", "items.csv", {}),
        ("segment-nested", "events.json", None, {}),
        ("segment-nested", "events.json", None, {"item_column": "properties.product_id"}),
        ("shopify-orders-blank", "orders_export.csv", None, {}),
        ("shopify-products", "events.csv", "products_export.csv", {}),
    ],
)
def test_one_log_in_many_shapes(export, folder, events, items, options):
    reading = export(folder, events, items, **options)
    assert counts(reading) == (12, 4, 6)
    assert counts(reading, "first_timestamp", "last_timestamp") == (1772442900, 1774118400)
    assert not items or all(reading.items.values())


@pytest.mark.parametrize(
    ("folder", "items", "options", "item", "attributes"),
    [
        (
            "magento-store-views",
            "export_catalog_product.csv",
            {},
            "MUG-S",
            {"price": 10, "is_in_stock": True},
        ),
        ("mysql-backslash", "items.csv", {}, "MUG-L", {"name": 'Mug 5", blue'}),
        (
            "shopify-products",
            "products_export.csv",
            {},
            "MUG-L",
            {"Title": "Stoneware mug", "Vendor": "Hearth"},
        ),
        (
            "shopify-handles",
            "products_export.csv",
            {"catalogue_id_column": "Handle"},
            "stoneware-mug",
            {"Title": "Stoneware mug", "Vendor": "Hearth", "Type": "Mug"},
        ),
    ],
)
def test_an_items_attributes(export, folder, items, options, item, attributes):
    assert export(folder, items=items, **options).items[item].items() >= attributes.items()


def test_a_row_for_each_property(export):
    items = export("retailrocket-properties", items="item_properties.csv").items
    assert [set(each) for each in items.values()] == [{"categoryid", "available", "790"}] * 6


@pytest.mark.parametrize(
    ("folder", "items", "name", "members"),
    [
        ("gorse-labels", "items.jsonl", "Labels.topics", {"Tea": "TEA-BK TEA-GR"}),
        (
            "magento-categories",
            "export_catalog_product.csv",
            "categories",
            {"Tea": "TEA-BK TEA-GR", "Kitchen": "MUG-L MUG-S POT-1 TRAY-1"},
        ),
        (
            "woo-categories",
            "wc-product-export.csv",
            "Categories",
            {"Tea": "42 43", "Sale": "41 44", "Mugs": "40 41", "Gifts": "42"},
        ),
    ],
)
def test_categories(export, folder, items, name, members):
    found = export(folder, items=items).items
    for category, expected in members.items():
        steps = {i: " > ".join(value_at(found[i], name) or ()).split(" > ") for i in found}
        assert sorted(i for i in found if category in steps[i]) == expected.split()


def test_later_prices_and_files_are_read_as_the_catalogue_was(export):
    prices = export("merchant-api-price", items="feed.tsv").catalogue.reading
    assert prices.read({"price": "6.00 USD"}) == {"price": 6}
    file = EXPORTS / "woo-import-ids" / "wc-product-export.csv"
    earlier = export("woo-import-ids", items=file.name, catalogue_id_column="ID").catalogue.reading
    assert list(read_further_items(file, earlier, {}, Findings()).ids) == list(
        map(str, range(40, 46))
    )


def texts(read, folder):
    """Return the sentences of the catalogue's items and of the new ones, by ID."""
    log = pl.DataFrame({"user_id": ["u"], "item_id": ["0-0"], "timestamp": [1772442900]})
    reading = read(log, EXPORTS / folder / "items.csv")
    new = json.loads((EXPORTS / folder / "new.json").read_bytes())["items"]
    columns = reading.catalogue.text_columns
    return (
        {key: sentence(text_values(item, columns), column_names=False) for key, item in items}
        for items in (reading.items.items(), ((item["item_id"], item) for item in new))
    )


def test_markup_doesnt_hide_what_a_new_item_is_like(read):
    old, new = texts(read, "html-body")
    old_vectors, new_vectors = (HashedEncoder().encode(list(each.values())) for each in (old, new))
    nearest = np.array(list(old))[(new_vectors @ old_vectors.T).argmax(axis=1)]
    assert [key[0] for key in nearest] == [key[0] for key in new]


@pytest.mark.parametrize("language", ["ja", "ru", "th", "zh"])
def test_a_language_that_the_encoder_cant_read_is_noticed(read, tmp_path, language):
    write_encoder(tmp_path)
    said, (old, _) = Listener(), texts(read, f"language-{language}")
    choose_encoder(TextConfig(encoder=str(tmp_path), multilingual=False), list(old.values()), said)
    assert "reads only 0%" in said[0]


def test_the_guests_of_user_zero_are_different_people(export):
    reading = export("woo-guests", "orders.csv")
    assert counts(reading, "events", "users") == (20, 12)
    assert "'0'" in reading.warnings
    assert "--missing-id" in reading.warnings


@pytest.mark.parametrize(
    ("folder", "item", "kind"),
    [
        ("negative-events", "clip-spam", "dislike"),
        ("low-ratings", "film-flop", "dislike"),
        ("impressions", "story-banner", "impression"),
    ],
)
def test_rows_that_are_no_interest(export, folder, item, kind):
    reading = export(folder)
    marked = [
        event[1] for event, its in zip(reading.events, reading.kinds, strict=True) if its == kind
    ]
    assert marked == [item] * 30
    assert counts(reading, "events") == (210,)


def test_refunds_with_positive_amounts(export):
    assert counts(export("refund-events"), "events", "returns") == (42, 6)


@pytest.mark.parametrize(
    ("folder", "item", "reasons"),
    [
        ("cancelled-orders", "sku-giftcard", {"a cancelled or failed order": 30}),
        ("crawlers", "p-old", {"a crawler": 250}),
    ],
)
def test_rows_that_are_left_out(export, folder, item, reasons):
    reading = export(folder)
    assert (skipped(reading), len(reading.events)) == (reasons, 180)
    assert item not in reading.items


def test_variant_groups(export):
    assert export("own-variants", items="items.csv").catalogue.group_column == "item_group_id"


@pytest.mark.parametrize("items", [None, "events.jsonl"])
def test_item_records_inside_a_log(export, items):
    reading = export("item-set-events", "events.jsonl", items)
    assert counts(reading, "events", "users", "items", "items_without_events") == (36, 6, 12, 2)
    assert reading.items["p0"] == {
        "properties.name": ["Steel kettle 0"],
        "properties.category": ["kitchen"],
    }


@pytest.mark.parametrize("options", [{}, {"item_column": "actionDetails.itemDetails.itemSKU"}])
def test_a_list_inside_a_list(export, options):
    reading = export("nested-two-lists", "visits.json", **options)
    assert counts(reading, "events", "users", "items", "baskets") == (72, 6, 10, 36)


@pytest.mark.parametrize(
    ("folder", "events", "items", "options", "cause"),
    [
        (
            "items-in-one-cell",
            "orders.csv",
            None,
            {"item_column": "Product Details"},
            "several items",
        ),
        (
            "rival-time-column",
            "diary.csv",
            None,
            {"item_column": "Name"},
            "'Date' and 'Watched Date'",
        ),
        ("xml-feed", "events.csv", "feed.xml", {}, "is XML.*CSV, JSON"),
        ("movielens-100k-items", "u.data", "u.item", RATINGS, "no header row.*--catalogue-header"),
    ],
)
def test_a_refusal_names_its_cause(export, folder, events, items, options, cause):
    with pytest.raises(InputError, match=cause):
        export(folder, events, items, **options)
