"""Filters that name a value which no item has, and two conditions on one attribute."""

import numpy as np
import pytest

from tigon_models.catalogue.attribute_index import AttributeIndex, build_attribute_index
from tigon_models.catalogue.attribute_kinds import AttributeKinds
from tigon_models.catalogue.filters import parse_filter
from tigon_models.catalogue.index_entries import index_entries
from tigon_models.catalogue.value_hints import ValueHints

ITEMS = [
    {"brand": "Corvid", "categories": "Office > Printer", "price": 5, "size": "XL"},
    {"brand": "iPhone", "categories": "Office > Paper", "price": 6, "size": 8},
    {"brand": "Alder", "categories": "Garden", "price": 7},
]
KINDS = AttributeKinds().learn(ITEMS)


@pytest.fixture
def index():
    bundled = build_attribute_index(enumerate(map(index_entries, ITEMS)))
    return AttributeIndex(bundled, np.zeros(len(ITEMS), np.int64))


@pytest.mark.parametrize(
    ("name", "wanted", "hint"),
    [
        ("brand", "corvid", "no item has 'corvid'; did you mean 'Corvid'?"),
        ("brand", "Corvid ", "no item has 'Corvid '; did you mean 'Corvid'?"),
        ("brand", ["Alder", "IPHONE"], "no item has 'IPHONE'; did you mean 'iPhone'?"),
        ("brand", {"not": "CORVID"}, "no item has 'CORVID'; did you mean 'Corvid'?"),
        ("categories", {"in": "office"}, "no item has 'office'; did you mean 'Office'?"),
        ("categories", "office/paper", "no item has 'office/paper'; did you mean 'Office/Paper'?"),
        ("brand", ["Crow", "Rook"], "no item has 'Crow' or 'Rook'"),
        ("brand", ["Corvid", "Crow"], None),
        ("brand", {"not": "Crow"}, None),
        ("brand", [], None),
        ("size", "8", None),
        ("price", "9", None),
    ],
)
def test_a_value_that_no_item_has_gets_a_hint(index, name, wanted, hint):
    warnings = ValueHints(index, KINDS, lambda: ITEMS).warnings({name: wanted}, "f", is_boost=True)
    assert list(warnings) == ([f"f.{name}: {hint}"] if hint else [])


def test_hints_follow_the_items_as_they_change(index):
    hints = ValueHints(index, KINDS, lambda: ITEMS)
    assert list(hints.warnings({"brand": "Corvid"}, "f")) == []
    index.replace(np.array([0]), [index_entries({"brand": "CORVID"})], [0])
    hints.forget()
    assert list(hints.warnings({"brand": "Corvid"}, "f")) == [
        "f.brand: no item has 'Corvid'; did you mean 'CORVID'?"
    ]


def test_in_and_not_both_hold(index):
    wanted = {"categories": {"in": ["Office", "Garden"], "not": "Printer"}}
    assert index.matching(parse_filter(wanted, KINDS, 0)).tolist() == [False, True, True]
    wanted = {"categories": {"in": "Office", "not": "Printer"}}
    assert index.matching(parse_filter(wanted, KINDS, 0)).tolist() == [False, True, False]
