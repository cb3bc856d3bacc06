"""A catalogue's rows, types, text, fields and embeddings."""

import json
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tigon_models.errors import InputError

LOG = pl.DataFrame({"user": ["u", "u"], "sku": ["0", "stray"], "time": [1705311000] * 2})
ITEMS = {
    "0": {"title": 'Café 12", big', "tags": ["a", "b"], "price": 1299.5, "in_stock": True},
    "007": {"title": "1984", "tags": ["c"], "in_stock": False},
    "stray": {},
}
RECORDS = [{"sku": sku, **attributes} for sku, attributes in ITEMS.items() if attributes]
HEADER = "sku,title,tags,price,in_stock\n"


def catalogue(**columns):
    frame = pl.DataFrame(columns)
    return frame.with_columns(sku=pl.int_range(pl.len()))


@pytest.mark.parametrize(
    "content",
    [
        HEADER + '0,"Café 12"", big","[""a"",""b""]",1299.5,true\n007,1984,"[""c""]",,false\n',
        HEADER + '0,"Café 12"", big","a, b","$1,299.50",1\n007,1984,c,N/A,0\nTotal,,,1299.5,\n',
        "Product\n"
        + HEADER.replace(",", ";")
        + '0;Café 12", big;a|b;1.299,50 €;Yes\n\n007;1984;c;NULL;No\n',
        "".join(json.dumps(record) + "\n" for record in RECORDS),
        "sku:token\ttitle:token_seq\ttags:token_seq\tprice:float\tin_stock:token\n"
        '0\tCafé 12", big\ta b\t1299.5\tTrue\n007\t1984\tc\t\tFalse\n',
    ],
    ids=["CSV", "spreadsheet", "European", "JSON Lines", "RecBole"],
)
def test_each_form_gives_the_same_attributes(read, write, content):
    assert read(LOG, write(content)).items == ITEMS


@pytest.mark.parametrize("frame", [pl.DataFrame(RECORDS), pd.DataFrame(RECORDS)])
def test_frames(read, frame):
    assert read(LOG, frame).items == ITEMS


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("size", ["007", "12"], ["007", "12"]),
        ("size", ["8", "XL"], ["8", "XL"]),
        ("size", ["8", "-12"], [8, -12]),
        ("size", ["1,5", "1.234"], [1.5, 1234.0]),
        ("size", ["1.5", "1,234"], [1.5, 1234.0]),
        ("size", ["1 234 567,5", "2"], [1234567.5, 2.0]),
        ("size", ["0", "1"], [0, 1]),
        ("size", ["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        ("ean", ["4006381333931", "96385074"], ["4006381333931", "96385074"]),
        ("isNew", ["0", "1"], [False, True]),
        ("gender", ["F", "F"], ["F", "F"]),
        ("brand", ["NA", "None"], ["NA", "None"]),
        ("price", ["cheap", "dear"], ["cheap", "dear"]),
        ("price", pl.Series([9.99, float("nan")], dtype=pl.Float32), [9.99, None]),
        ("price", [Decimal("9.99"), None], [9.99, None]),
        ("released", [date(2024, 3, 21), None], ["2024-03-21", None]),
        ("category", ["A>B, C", "A » D"], ["A > B, C", "A > D"]),
        ("categories", ["[['A', 'B'], ['C']]", "[]"], [["A > B", "C"], None]),
        ("colours", ["['red' 'blue']", '{red,"sky blue"}'], [["red", "blue"], ["red", "sky blue"]]),
        ("genres", ["Drama|War", "Comedy"], [["Drama", "War"], ["Comedy"]]),
        ("title", ["A | B", "[REC]"], ["A | B", "[REC]"]),
        ("title", ["[REC]", "[REC]"], ["[REC]", "[REC]"]),
    ],
)
def test_types(read, name, cells, values):
    items = read(LOG, catalogue(**{name: cells})).items
    assert json.dumps([items[sku].get(name) for sku in "01"]) == json.dumps(values)


def test_a_doubtful_comma_needs_the_option(read):
    frame = catalogue(weight=["12", "1,500"])
    with pytest.raises(InputError, match=r"row 2: '1,500' .*--decimal"):
        read(LOG, frame)
    assert read(LOG, frame, decimal="comma").items["1"] == {"weight": 1.5}
    assert read(LOG, frame, decimal="point").items["1"] == {"weight": 1500}


def test_a_price_that_is_no_number_is_reported(read):
    reading = read(LOG, catalogue(price=["1.5", "2", "call us"]))
    assert reading.items["2"] == {}
    assert "row 3" in reading.warnings
    assert "'call us'" in reading.warnings


SHOP = catalogue(
    description=[f"All about thing {n}" for n in range(20)],
    brand=["Acme", "Bolt"] * 10,
    Name=[f"Thing {n}" for n in range(20)],
    colour=["red", "blue"] * 10,
    category_id=["1", "2"] * 10,
    model=[f"XK-{n}" for n in range(20)],
    picture=[f"https://example.com/{n}" for n in range(20)],
    availability=["in stock", "sold out"] * 10,
    added=["21 March 2024"] * 20,
    price=[1.5] * 20,
)


def test_text_and_fields(read):
    chosen = read(LOG, SHOP).catalogue
    assert chosen.text_columns == ("Name", "brand", "colour", "description")
    assert chosen.field_columns == ("brand", "colour", "category_id")
    assert chosen.attributes.columns == SHOP.columns[:-1]


@pytest.mark.parametrize("name", ["brand", "Brand"])
def test_a_brand_is_text_even_if_its_values_look_like_codes(read, name):
    brands = pl.Series(name, [f"{n}M" for n in range(len(SHOP))])
    assert name in read(LOG, SHOP.drop("brand").with_columns(brands)).catalogue.text_columns


def test_the_user_can_choose_text_and_fields(read):
    options = {"text_columns": ["name", "price"], "field_columns": [], "ignore_columns": ["Model"]}
    chosen = read(LOG, SHOP, **options).catalogue
    assert (chosen.text_columns, chosen.field_columns) == (("Name", "price"), ())
    assert "model" not in chosen.attributes.columns
    with pytest.raises(InputError, match="--text-column: the catalogue has no column 'titel'"):
        read(LOG, SHOP, text_columns=["titel"])


def test_no_catalogue_and_one_of_only_ids(read, write):
    assert read(LOG).items == {"0": {}, "stray": {}}
    assert list(read(LOG, write("id\nnew\n0\n")).items) == ["new", "0", "stray"]


def test_the_last_duplicate_wins(read, write):
    reading = read(LOG, write("sku,title\n0,Old\n0,New\n1,Pen\n"))
    assert reading.items["0"] == {"title": "New"}
    assert reading.skipped == {"replaced by a later row with the same ID": [2]}


def test_an_export_amends_the_catalogue(read, write):
    records = [
        {"item_id": "0", "Price": 2, "tags": "z", "_tigon": {"deleted": False}},
        {"item_id": "new", "title": "New", "_tigon": {"deleted": False}},
        {"item_id": "gone", "_tigon": {"deleted": True}},
    ]
    export = write("\n".join(map(json.dumps, records)))
    reading = read(LOG, [pl.DataFrame(RECORDS), export])
    amended = ITEMS["0"] | {"price": 2, "tags": ["z"]}
    assert reading.items == ITEMS | {"0": amended, "new": {"title": "New"}}
    assert "1 item in more than one catalogue file" in reading.warnings


def test_too_many_rows_without_an_id_stop_the_run(read, write):
    with pytest.raises(InputError, match=r"1 catalogue row of 2 .*line 3"):
        read(LOG, write("sku,title\n0,Pen\n,Ink\n"))


@pytest.mark.parametrize(
    "cells",
    [
        [[1.0, 0.5], None, [-2.0, 3.0]],
        pl.Series([[1.0, 0.5], None, [-2.0, 3.0]], dtype=pl.Array(pl.Float32, 2)),
        ["[1, 0.5]", "", "[-2e0, 3]"],
        ["[1.  0.5]", "[]", "[-2.\n 3.]"],
    ],
)
def test_embeddings(read, cells):
    reading = read(LOG, catalogue(embedding=cells))
    assert reading.catalogue.embeddings.dtype == np.float32
    assert reading.catalogue.embeddings.tolist() == [[1, 0.5], [0, 0], [-2, 3], [0, 0]]
    assert reading.items["0"] == {}
    assert "2 items without an embedding" in reading.warnings


def test_a_later_file_replaces_only_the_embeddings_it_has(read):
    files = [catalogue(embedding=[[1.0], [2.0]]), catalogue(embedding=[None, [5.0]])]
    assert read(LOG, files).catalogue.embeddings.tolist() == [[1], [5], [0]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["[1, 2]", "[1, 2]", "[1]"], "row 3: the embedding has 1 numbers, but most have 2"),
        (["[1, 2]", "[1, NaN]"], "row 2: .*not a finite number"),
        (["[1, 2]", "[1, x]"], "row 2: .*not a finite number"),
        (["[1, 2]", None, None], "--ignore-column embedding"),
        ([1, 2], "not lists of numbers"),
    ],
)
def test_faulty_embeddings_are_refused(read, cells, message):
    with pytest.raises(InputError, match=message):
        read(LOG, catalogue(embedding=cells))


def test_columns_without_a_proper_name_are_reported(read, write):
    reading = read(LOG, write(",sku,*,title\n1,0,x,Pen\n"))
    assert reading.items["0"] == {"title": "Pen"}
    assert "'*', 'Unnamed: 0'" in reading.warnings
