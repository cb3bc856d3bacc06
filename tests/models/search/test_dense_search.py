"""Exact dense search, with and without its 8-bit scan, against a sort of every cosine."""

import faiss
import numpy as np
import pytest

from tigon_models.arrays import unit_rows
from tigon_models.kernels.linear import allow_avx2
from tigon_models.search.eligible import Eligible
from tigon_models.search.gpu import FlatSearch, gpu_search
from tigon_models.search.vector_index import VectorIndex

FIRST_ROW, ITEMS, WIDTH = 7, 3001, 30


@pytest.fixture(params=[True, False], ids=["avx2", "portable"])
def avx2(request):
    allow_avx2(request.param)
    yield
    allow_avx2(True)


@pytest.mark.parametrize("scans", [False, True], ids=["floats", "8 bits"])
@pytest.mark.parametrize("spread", [1.0, 0.02], ids=["scattered", "near-duplicates"])
@pytest.mark.parametrize("eligible_share", [1, 0.995, 0.5, 0.002, 0])
def test_the_nearest_eligible_rows_are_found(avx2, scans, spread, eligible_share):
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((20, WIDTH))[rng.integers(20, size=ITEMS)]
    vectors = unit_rows(centres + spread * rng.standard_normal((ITEMS, WIDTH)))
    index = VectorIndex(FIRST_ROW, vectors)
    if scans:
        index.quantise()
    counts = [1, 10, 30, 400, ITEMS + 1] * 4
    queries = unit_rows(vectors[: len(counts)] + 0.1 * rng.standard_normal((len(counts), WIDTH)))
    masks = rng.random((len(counts), FIRST_ROW + ITEMS + 5)) < eligible_share

    for query, count, mask in zip(queries, counts, masks, strict=True):
        rows = index.nearest(query, count, Eligible(mask))
        cosines = vectors @ query
        expected = np.sort(cosines[mask[FIRST_ROW:][:ITEMS]])[::-1][:count]
        assert mask[rows].all()
        assert len(set(rows)) == len(expected)
        np.testing.assert_allclose(cosines[rows - FIRST_ROW], expected, atol=1e-6)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("count", [10, 3000])
def test_flat_search_is_exact_even_past_its_longest_shortlist(device, count):
    rng = np.random.default_rng(0)
    vectors = unit_rows(rng.standard_normal((9000, 16), dtype=np.float32))
    eligible = rng.random(len(vectors)) < 0.6
    index = VectorIndex(0, vectors)
    on_cpu = FlatSearch(faiss.IndexFlatIP(16), vectors)
    index.approximate = on_cpu if device == "cpu" else gpu_search(vectors)
    if index.approximate is None:
        pytest.skip("needs a GPU")
    rows = index.nearest(vectors[0], count, Eligible(eligible, len(vectors)))
    cosines = vectors @ vectors[0]
    assert eligible[rows].all()
    np.testing.assert_allclose(cosines[rows], np.sort(cosines[eligible])[::-1][:count], atol=1e-6)
