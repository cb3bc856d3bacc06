"""Catalogues in the shapes that shop systems export."""

import json

import polars as pl
import pytest

from tigon_models.errors import InputError


def log(*item_ids):
    return pl.DataFrame({"user": "u", "item_id": item_ids, "time": 1_772_442_900})


PRODUCTS = """\
Handle,Title,Vendor,Status,Option1 Value,Variant SKU,Variant Price,Variant Barcode,Image Src
mug,Mug,Hearth,active,Small,MUG-S,10,0123,a.jpg
mug,,,,Large,MUG-L,11,,
mug,,,,,,,,b.jpg
pot,Pot,,draft,Iron,POT,14,,
pot,,,,,,,,c.jpg
"""
MUG = {"Title": "Mug", "Vendor": "Hearth", "Status": "active"}


@pytest.mark.parametrize(
    "content",
    [
        PRODUCTS,
        PRODUCTS.replace("mug,,", ",,").replace("pot,,", ",,"),
        "\n".join(PRODUCTS.splitlines()[:1] + PRODUCTS.splitlines()[:0:-1]),
    ],
    ids=["as exported", "named once", "reversed"],
)
def test_variants_take_their_products_fields(read, write, content):
    reading = read(log("MUG-S", "MUG-L", "POT"), write(content))
    own = {"Handle": "mug", "Option1 Value": "Large", "Variant Price": 11}
    assert reading.items["MUG-L"] == MUG | {"Image Src": "a.jpg"} | own
    assert "Vendor" not in reading.items["POT"]
    assert list(reading.skipped) == ["a product's, but no variant"]
    assert "--product-column" in reading.decisions


def test_variants_can_be_left_alone(read, write):
    with pytest.raises(InputError, match="no item ID"):
        read(log("MUG-L"), write(PRODUCTS), product_column="none")
    with pytest.raises(InputError, match="--product-column"):
        read(log("MUG-L"), write(PRODUCTS), product_column="Handel", max_skipped_share=1)


@pytest.mark.parametrize("parent", ["id:40", "MUG", "40"])
def test_a_variant_that_names_its_parent(read, write, parent):
    text = f"ID,SKU,Name,Categories,Price,Parent\n40,MUG,Mug,Mugs,,\n41,L,Mug L,,9,{parent}\n"
    item = read(log("L"), write(text)).items["L"]
    assert (item["Name"], item["Categories"], item["Price"]) == ("Mug L", "Mugs", 9)


def test_an_item_that_only_lacks_a_title_takes_no_others(read, write):
    text = "sku,brand,title,price\nA,Acme,Pen,1\nB,Acme,,2\nC,Bolt,Ink,3\nD,Bolt,Nib,\n"
    assert read(log("A"), write(text)).items["B"] == {"brand": "Acme", "price": 2}


def test_the_id_column_is_the_one_with_the_logs_items(read, write):
    reading = read(log("mug", "pot"), write(PRODUCTS))
    assert list(reading.items) == ["mug", "pot"]
    assert reading.items["mug"].items() >= (MUG | {"Variant Price": 10}).items()
    assert "--catalogue-id-column" in reading.decisions


@pytest.mark.parametrize("options", [{}, {"catalogue_id_column": "variants.sku"}])
def test_variants_inside_a_product(read, write, options):
    variants = [{"sku": "S", "price": "10.00"}, {"sku": "L", "price": "11.50"}]
    path = write(json.dumps({"products": [{"id": 5, "title": "Mug", "variants": variants}]}))
    item = read(log("S", "L"), path, **options).items["L"]
    assert item == {"id": 5, "title": "Mug", "variants.price": 11.5}


FULL = {"name": "Mug", "price": 10, "brand": "Hearth"}


@pytest.mark.parametrize(
    ("rows", "options", "item"),
    [
        ("A,,Mug,10,Hearth\nA,de,Becher,,", {}, FULL),
        ("A,de,Becher,12,Herd\nA,,Mug,10,Hearth", {}, FULL),
        ("A,,Mug,10,Hearth\nA,,,12,", {}, FULL | {"price": 12}),
        ("A,,Mug,10,Hearth\nA,,,12,", {"repeated_ids": "complete"}, FULL),
        ("A,,Mug,10,Hearth\nA,,,12,", {"repeated_ids": "last"}, {"price": 12}),
        ("A,,Mug,10,Hearth\nA,,Cup,12,", {}, {"name": "Cup", "price": 12}),
    ],
)
def test_a_sparse_row_never_wipes_a_full_one(read, write, rows, options, item):
    path = write(f"sku,store_view_code,name,price,brand\n{rows}\nB,,Pot,1,Acme\n")
    assert read(log("A"), path, **options).items["A"] == item


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("itemid,property,value", {}),
        ("itemid,meta_key,meta_value", {}),
        ("itemid,was,wert", {"property_columns": ["was", "wert"]}),
    ],
)
def test_a_row_for_each_property(read, write, header, options):
    rows = "1,price,9\n1,colour,red\n1,colour,blue\n2,price,7.5\n2,title,Pot\n"
    assert read(log("1"), write(f"{header}\n{rows}"), **options).items == {
        "1": {"price": 9, "colour": ["red", "blue"]},
        "2": {"price": 7.5, "title": "Pot"},
    }


def test_a_propertys_latest_value_wins(read, write):
    rows = "1772000900000,1,available,0\n1772000000000,1,available,1\n1772000000000,1,790,n1\n"
    path = write("timestamp,itemid,property,value\n" + rows)
    assert read(log("1"), path).items == {"1": {"available": False, "790": "n1"}}


@pytest.mark.parametrize(
    ("name", "cells", "first"),
    [
        ("Categories", ["Kitchen > Mugs, Sale", "Tea"], ["Kitchen > Mugs", "Sale"]),
        ("category", ["A > B, C > D", "C > E"], ["A > B", "C > D"]),
        ("categories", ["Root/A,Root/A/B", "Root/C"], ["Root > A", "Root > A > B"]),
        ("category", ["/Men/Shoes", "/Women/Bags"], "Men > Shoes"),
        ("categories", ["Men/Shoes|Sale", "Men/Hats"], ["Men > Shoes", "Sale"]),
        ("Categories", [r"Pots\, Pans > Iron, Sale", "Tea"], ["Pots, Pans > Iron", "Sale"]),
        ("Categories", ["A, Home & Garden > B", "Home & Garden"], ["A", "Home & Garden > B"]),
        (
            "Categories",
            ["Food, Drink & Tobacco > A, B", "C, B"],
            ["Food, Drink & Tobacco > A", "B"],
        ),
        ("categories", ["Hair > Creams, Gels & Lotions", "Hair"], "Hair > Creams, Gels & Lotions"),
        ("category", ["Audio/Video", "Books"], "Audio/Video"),
        ("category", ["TV > Audio/Video", "TV > Cables/Leads"], "TV > Audio/Video"),
        ("category", ["Under 1,000", "Books"], "Under 1,000"),
        ("categories", [["Men/Shoes", "Men/Hats"], ["Sale"]], ["Men > Shoes", "Men > Hats"]),
    ],
)
def test_category_paths(read, name, cells, first):
    items = pl.DataFrame({"sku": ["0", "1"], name: cells})
    assert read(log("0"), items).items["0"] == {name: first}


def test_separators_can_be_given(read):
    items = pl.DataFrame({"sku": ["0", "1"], "categories": ["A/B, C", "A/D"]})
    plain = read(log("0"), items, list_separator="none", path_separator="none")
    assert plain.items["0"] == {"categories": "A/B, C"}
    assert "--path-separator" in read(log("0"), items).decisions


TYPED = {"sku": "0", "size": "1", "answer": "no", "note": "a|b", "brand_id": 5}


@pytest.mark.parametrize("form", ["ndjson", "parquet"])
def test_typed_files_keep_their_types(read, tmp_path, form):
    announced = {"price": "6.00 USD", "category": "A>B"}
    getattr(pl.DataFrame([TYPED | announced]), f"write_{form}")(path := tmp_path / "items")
    reading = read(log("0"), path)
    assert reading.items["0"] | {"sku": "0"} == TYPED | {"price": 6, "category": "A > B"}
    assert "'size' stays text" in reading.decisions
    guessed = read(log("0"), path, cell_types="guess").items["0"]
    assert (guessed["size"], guessed["answer"], guessed["note"]) == (1, False, ["a", "b"])


def test_a_json_key_with_numbers_and_placeholders_is_a_number(read, write):
    path = write('{"sku": "0", "pages": 12}\n{"sku": "1", "pages": "N/A"}\n')
    assert read(log("0"), path).items == {"0": {"pages": 12}, "1": {}}


def test_nested_attributes_can_be_text_and_fields(read, write):
    specs = {"brand": "Hearth", "glaze": "matt"}
    for content in (
        json.dumps({"sku": "0", "specs": specs}),
        pl.DataFrame({"sku": "0", "specs": json.dumps(specs)}).write_csv(),
    ):
        reading = read(log("0"), path := write(content))
        assert reading.items["0"] == {"specs": specs}
        assert reading.catalogue.text_columns == ("specs.brand",)
        assert read(log("0"), path, field_columns=["specs.glaze"]).catalogue.values(
            "specs.glaze"
        ) == ["matt"]


@pytest.mark.parametrize("separator", ["|", "::"])
def test_a_catalogue_without_a_header(read, write, separator):
    text = "1|Paper Boats (1990)|01-Jan-1990|0\n2|Café, The (1991)|01-Jan-1991|1\n"
    path = write(text.replace("|", separator).encode("cp1252"))
    with pytest.raises(InputError, match=r"no header row.*--catalogue-header"):
        read(log("1", "2"), path)
    items = read(log("1", "2"), path, catalogue_header=["item_id", "title"]).items
    assert items == {"1": {"title": "Paper Boats (1990)"}, "2": {"title": "Café, The (1991)"}}


def test_quotes_escaped_with_backslashes(read, write):
    path = write('"sku","name","brand"\n"A","Mug 5\\", blue",\\N\n"B","C:\\\\cups","Acme"\n')
    reading = read(log("A"), path)
    assert reading.items == {
        "A": {"name": 'Mug 5", blue'},
        "B": {"name": "C:\\cups", "brand": "Acme"},
    }
    assert "--quote-escape" in reading.decisions
