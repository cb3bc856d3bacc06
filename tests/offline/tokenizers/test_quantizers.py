"""Clustering, the collision code, GAOQ and the RQ-VAE, against plain references."""

from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tigon_models.arrays import unit_rows
from tigon_models.semantic_ids.quantizers import BLOCK, nearest
from tigon_offline.config.tokenizer import TokenizerConfig
from tigon_offline.tokenizers.clustering import assign, capped_kmeans, equal_shares, kmeans
from tigon_offline.tokenizers.collisions import add_collision_code
from tigon_offline.tokenizers.gaoq import align, fit_gaoq, match_to_anchors, orthogonal_anchors
from tigon_offline.tokenizers.residual_kmeans import fit_residual_kmeans
from tigon_offline.tokenizers.rqvae import RQVAE, Codebook, fit_rqvae
from tigon_offline.tokenizers.steps import Budget

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def normal(rng, *shape):
    return rng.standard_normal(shape, dtype=np.float32)


def gaoq(vectors, sizes, rng, **options):
    return fit_gaoq(vectors, sizes, TokenizerConfig(**options), rng, lambda fraction: None)


def test_nearest_equals_the_plain_distances_across_blocks(rng):
    points, centroids = normal(rng, BLOCK + 5, 3), normal(rng, 7, 3)
    plain = np.linalg.norm(points[:, None] - centroids, axis=2).argmin(axis=1)
    assert np.array_equal(nearest(points, centroids), plain)


def test_each_level_of_residual_kmeans_lowers_the_error(rng):
    vectors = normal(rng, 5000, 4)  # more than the sample
    quantizer = fit_residual_kmeans(vectors, (16, 16), 10, rng)
    errors = [np.square(vectors).mean()]
    for codebook, codes in zip(quantizer.codebooks, quantizer.prefixes(vectors).T, strict=True):
        vectors = vectors - codebook[codes]
        errors.append(np.square(vectors).mean())
    assert errors[2] < errors[1] / 2 < errors[0] / 4


def test_kmeans_leaves_no_centroid_with_a_single_point_in_many_dimensions(rng):
    points = normal(rng, 600, 256) * rng.uniform(0.3, 1, (600, 1)).astype(np.float32)
    assert np.bincount(nearest(points, kmeans(points, 16, 10, rng)), minlength=16).min() > 5


@quick
@given(st.integers(1, 60), st.integers(1, 9), st.booleans())
def test_balanced_kmeans_is_balanced_and_its_centroids_are_means(count, clusters, identical):
    rng, clusters = np.random.default_rng(count), min(clusters, count)
    points = normal(rng, count, 3) * (not identical)
    centroids, labels = capped_kmeans(points, equal_shares(count, clusters), 5, rng)
    assert np.ptp(np.bincount(labels, minlength=clusters)) <= 1
    means = [points[labels == cluster].mean(axis=0) for cluster in range(clusters)]
    np.testing.assert_allclose(centroids, means, atol=1e-5)


def test_a_full_cluster_keeps_the_point_with_the_worst_alternative():
    distances = np.array([[0, 1], [0.5, 9]], np.float32)
    assert assign(distances, np.array([1, 1])).tolist() == [1, 0]
    assert assign(distances, np.array([2, 2])).tolist() == [0, 0]


@quick
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 2)), min_size=1, max_size=24))
def test_only_a_crowded_prefixs_least_popular_items_move(rows):
    capacity, prefixes = 2, np.array(rows)  # 24 items fill 3 x 4 prefixes exactly
    codebook = np.arange(4, dtype=np.float32)[:, None]
    codes = add_collision_code(prefixes, (3, 4), codebook, -np.arange(len(rows)), capacity)
    assert len(np.unique(codes, axis=0)) == len(rows)
    assert ((codes >= 0) & (codes < (3, 4, capacity))).all()
    stayed = (codes[:, :2] == prefixes).all(axis=1)
    assert stayed.tolist() == [rows[:item].count(row) < capacity for item, row in enumerate(rows)]


def test_overflow_goes_to_the_nearest_free_sibling():
    codebook = np.array([[0], [9], [2], [1]], np.float32)
    prefixes = np.array([[1, 0], [1, 0], [1, 0], [1, 3]])
    codes = add_collision_code(prefixes, (2, 4), codebook, np.array([1, 5, 7, 1]), capacity=2)
    assert codes.tolist() == [[1, 2, 0], [1, 0, 1], [1, 0, 0], [1, 3, 0]]


def test_anchors_are_orthonormal_in_blocks_of_the_width(rng):
    anchors = orthogonal_anchors(11, 4, rng)
    assert len(np.unique(anchors, axis=0)) == 11
    for block in (anchors[:4], anchors[4:8], anchors[8:], orthogonal_anchors(3, 640, rng)):
        np.testing.assert_allclose(block @ block.T, np.eye(len(block)), atol=1e-5)


@pytest.mark.parametrize("count", [3, 5])
def test_matching_equals_a_search_of_all_permutations(rng, count):
    residuals, anchors = normal(rng, count, 6), orthogonal_anchors(5, 6, rng)
    costs = 1 - unit_rows(residuals) @ anchors.T
    best = min(permutations(range(5), count), key=lambda codes: costs[range(count), codes].sum())
    assert tuple(match_to_anchors(residuals, anchors)) == best


def test_gaoq_gives_the_same_offset_the_same_code_in_every_cluster(rng):
    places = np.indices((2, 2, 4)).reshape(3, -1).T
    vectors = sum(
        scale * unit_rows(normal(rng, 4, 32))[level]
        for scale, level in zip((100, 10, 1), places.T, strict=True)
    )
    _, codes = gaoq(vectors, (2, 2), rng, balance_second_level=True)
    for level in range(3):
        pairs = set(zip(places[:, level], codes[:, level], strict=True))
        assert len(pairs) == len(set(places[:, level])) == len(set(codes[:, level]))


def test_fitted_anchors_give_more_like_residuals_the_same_code_than_random_ones(rng):
    directions = unit_rows(normal(rng, 16, 128))
    kinds = [rng.permutation(16)[:6] for _ in range(100)]
    residuals = [directions[each] + 0.1 * normal(rng, 6, 128) for each in kinds]

    def agreement(rounds):
        codes = align(residuals, 16, rounds, np.random.default_rng(1))
        assert all(len(set(group)) == 6 for group in codes)
        table = np.zeros((16, 16))
        np.add.at(table, (np.concatenate(kinds), np.concatenate(codes)), 1)
        return table.max(axis=1).sum() / table.sum()

    assert agreement(0) < 0.5
    assert agreement(10) > 0.9


def test_gaoq_with_clusters_smaller_than_b2_and_more_anchors_than_dimensions(rng):
    vectors = normal(rng, 20, 2)
    quantizer, codes = gaoq(vectors, (4, 12), rng)
    assert len(np.unique(codes[:, :2], axis=0)) == 20
    new = quantizer.prefixes(normal(rng, 200, 2))
    assert set(map(tuple, new)) <= set(map(tuple, codes[:, :2]))


def test_balancing_the_second_level_makes_the_third_as_small_as_can_be(rng):
    vectors = normal(rng, 240, 4) ** 3
    assert gaoq(vectors, (4, 6), rng, balance_second_level=True)[1][:, 2].max() == 9
    assert gaoq(vectors, (4, 6), rng)[1][:, 2].max() > 9


def test_codewords_follow_their_vectors_and_dead_codes_restart():
    torch.manual_seed(0)
    codebook, corners = Codebook(4, 2), torch.tensor([[0.0, 0], [0, 9], [9, 0], [9, 9]])
    codebook.codewords = torch.full((4, 2), 1000.0) + corners  # only one of these is ever nearest
    codebook.shares = torch.full((4,), 0.25)
    for _ in range(300):
        codebook(corners.repeat(8, 1) + 0.1 * torch.randn(32, 2))
    assert torch.cdist(corners, codebook.codewords).min(dim=1).values.max() < 0.1


def test_the_numpy_quantizer_equals_the_rqvaes_own_encoder(rng):
    torch.manual_seed(0)
    model = RQVAE(6, (8, 8), TokenizerConfig(rqvae_hidden=(16, 8), rqvae_width=4))
    vectors = torch.from_numpy(normal(rng, 50, 6))
    model(vectors)
    residuals, expected = model.encoder(vectors), []
    for codebook in model.codebooks:
        expected.append((residuals[:, None] - codebook.codewords).norm(dim=2).argmin(dim=1))
        residuals = residuals - codebook.codewords[expected[-1]]
    assert model.quantizer().prefixes(vectors.numpy()).T.tolist() == torch.stack(expected).tolist()


def test_the_rqvae_learns_to_reconstruct_and_uses_its_codes(rng):
    vectors = normal(rng, 256, 3) @ normal(rng, 3, 12) / 2
    config = TokenizerConfig(rqvae_steps=200, rqvae_hidden=(64,), rqvae_width=8)
    budget = Budget(None, lambda fraction: None)
    quantizer, curves = fit_rqvae(vectors, (8, 8, 8), config, rng, torch.device("cpu"), budget)
    assert curves["reconstruction"][-1] < curves["reconstruction"][0] / 5
    assert [len(set(level)) for level in quantizer.prefixes(vectors).T] == [8, 8, 8]
