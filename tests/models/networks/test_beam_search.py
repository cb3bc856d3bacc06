"""The beam search and the trie, against a search that takes one prefix at a time."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from tests.support.random_networks import (
    CAUSAL,
    CHRONOSID,
    FULL_T5,
    SMALL,
    beam_widths,
    random_generator,
    random_histories,
)
from tigon_models.engines.base import LOWEST_LOG_PROBABILITY, HistoryBatch
from tigon_models.engines.pytorch import TorchEngine
from tigon_models.networks.base import Histories
from tigon_models.semantic_ids.trie import build_trie, trie_order

LENGTHS = [5, 1, 3]
backbones = pytest.mark.parametrize("config", [CAUSAL, FULL_T5], ids=["causal", "t5"])


def unpadded(histories, sequence):
    length = histories.segments[sequence].sum()
    events = (array[sequence : sequence + 1, -length:] for array in histories[:-1])
    return HistoryBatch(*events, histories.request[sequence : sequence + 1])


@torch.no_grad()
def plain_search(network, codes, history, widths):
    """Return the rows that a beam of these widths ends with, best first, and their scores."""
    semantic_ids = list(map(tuple, codes.tolist()))
    context = network.decoding_context(*network.encode(Histories(*map(torch.tensor, history)))[1:])

    @cache
    def continuations(prefix):
        state = []
        for level, code in enumerate([None, *prefix]):
            latest = None if code is None else torch.tensor([[code]])
            logits, state = network.next_code_logits(context, state, level, latest)
        allowed = sorted({each[level] for each in semantic_ids if each[:level] == prefix})
        logits = logits[0, 0, allowed]
        steps = logits.log_softmax(dim=0) if network.restricts_softmax else logits
        return list(zip(allowed, steps.tolist(), strict=True))

    beam = [(0.0, ())]
    for width in widths:
        longer = [
            (score + step, (*prefix, code))
            for score, prefix in beam
            for code, step in continuations(prefix)
        ]
        beam = sorted(longer, reverse=True)[:width]
    return [semantic_ids.index(prefix) for _, prefix in beam], [score for score, _ in beam]


def assert_equals_plain_search(generator, codes, widths):
    engine, histories = TorchEngine(generator), random_histories(generator.network, LENGTHS)
    beams = engine.generate(engine.encode(histories), beam_widths(generator, *widths))
    for sequence, (rows, scores) in enumerate(zip(*beams, strict=True)):
        found = scores > LOWEST_LOG_PROBABILITY
        expected = plain_search(generator.network, codes, unpadded(histories, sequence), widths)
        assert rows[found].tolist() == expected[0]
        np.testing.assert_allclose(scores[found], expected[1], atol=1e-4)
    return beams


@backbones
def test_a_beam_as_wide_as_the_catalogue_is_exhaustive_scoring(config):
    generator, codes = random_generator(config)
    rows, scores = assert_equals_plain_search(generator, codes, [len(codes)] * 3)
    assert (np.sort(rows) == np.arange(len(codes))).all()
    engine = TorchEngine(generator)
    encoding = engine.encode(random_histories(generator.network, LENGTHS))
    np.testing.assert_allclose(engine.score(encoding, rows), scores, atol=1e-4)


@backbones
@pytest.mark.parametrize("widths", [(1, 1, 1), (2, 3, 4), (4, 1, 20), (50, 12, 7), (1, 50, 50)])
def test_each_level_has_its_own_width_even_beyond_its_codebook(config, widths):
    assert_equals_plain_search(*random_generator(config), widths)


@backbones
@pytest.mark.parametrize(("sizes", "items"), [((3, 2), 1), ((7, 3), 9), ((3, 3, 3, 2), 25)])
def test_tries_of_other_shapes(config, sizes, items):
    generator, codes = random_generator(config, replace(SMALL, code_sizes=sizes), items)
    assert_equals_plain_search(generator, codes, [6] * len(sizes))


@pytest.mark.parametrize(("config", "restricted"), [(CAUSAL, True), (CHRONOSID, False)])
def test_only_the_default_backbone_gives_warm_items_all_the_probability(config, restricted):
    generator, codes = random_generator(config)
    engine = TorchEngine(generator)
    encoding = engine.encode(random_histories(generator.network, [3]))
    total = np.exp(engine.score(encoding, np.arange(len(codes))[None])).sum()
    assert total == pytest.approx(1, abs=1e-4) if restricted else total < 0.9


@backbones
@pytest.mark.parametrize(
    ("switch", "array"),
    [
        ("text_input", "vectors"),
        ("code_input", "codes"),
        ("gap_tokens", "gaps"),
        ("request_time", "request"),
    ],
)
@pytest.mark.parametrize("on", [True, False])
def test_an_input_counts_exactly_when_it_is_switched_on(config, switch, array, on):
    generator, _ = random_generator(replace(config, **{switch: on}))
    engine = TorchEngine(generator)
    first, second = (random_histories(generator.network, LENGTHS, seed) for seed in (0, 1))
    changed = first._replace(**{array: getattr(second, array)})
    assert np.allclose(engine.encode(first).queries, engine.encode(changed).queries) != on


def test_the_trie_leads_from_each_leaf_back_along_its_codes():
    codes = np.array([[2, 0, 1], [0, 3, 0], [2, 0, 0], [0, 1, 0], [2, 1, 0]])
    codes = codes[trie_order(codes)]
    nodes = np.arange(len(codes))
    for depth, level in reversed(list(enumerate(build_trie(codes)))):
        assert level.code[nodes].tolist() == codes[:, depth].tolist()
        nodes = level.parent[nodes]
    assert not nodes.any()


def test_the_trie_refuses_a_shared_semantic_id():
    with pytest.raises(ValueError, match="share a semantic ID"):
        build_trie(np.array([[0, 1], [0, 1]]))
