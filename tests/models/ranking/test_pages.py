"""Pages are slices of one list."""

from dataclasses import replace

import pytest

from tests.support.planted import listed, open_ranker, query_after
from tests.support.shop import MODES, PRINTER

SHAPES = [{}, {"diversity": 0.5}, {"beam": 3, "filter": {"brand": {"not": "Alder"}}}]


@pytest.fixture(scope="module")
def ranker(shop_model):
    return open_ranker(shop_model)


@pytest.mark.parametrize("fields", SHAPES)
@pytest.mark.parametrize(("mode", "item_id"), [*((mode, PRINTER) for mode in MODES), (None, "?")])
def test_any_page_is_a_slice_of_the_whole_list(ranker, mode, item_id, fields):
    query = query_after(item_id, mode=mode, k=120, **fields)
    whole = ranker.recommend(query).items
    assert len({item.item_id for item in whole}) == 120
    for offset, k in ((0, 1), (0, 10), (0, 20), (10, 10), (35, 24), (119, 1)):
        page = ranker.recommend(replace(query, k=k, offset=offset)).items
        assert page == whole[offset : offset + k]


def test_each_page_has_its_share_of_new_items_and_repeats_nothing(ranker):
    query = query_after(PRINTER, min_new_share=0.1, max_new_share=0.1)
    pages = [ranker.recommend(replace(query, offset=offset)) for offset in (0, 10, 20)]
    assert [sum(item.source == "new" for item in page.items) for page in pages] == [1, 1, 1]
    assert len({item_id for page in pages for item_id in listed(page)}) == 30
