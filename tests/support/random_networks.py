"""Untrained networks and inputs for them. Like the PyTorch engine, this needs only torch."""

import math
from dataclasses import replace

import numpy as np
import torch

from tigon_models.engines.base import HistoryBatch
from tigon_models.networks.architecture import Dimensions, NetworkConfig
from tigon_models.networks.backbones import build_network
from tigon_models.networks.generator import Generator
from tigon_models.semantic_ids.trie import fit_widths

SMALL = Dimensions(
    history=6, code_sizes=(5, 4, 3), embedding_width=12, field_sizes=(4, 3), gap_token_count=6
)
CAUSAL = NetworkConfig(width=16, layers=2, heads=2, head_width=8, feed_forward=24, code_input=True)
LIGER = replace(
    CAUSAL, backbone="t5", projection="mlp", field_input=False, gap_tokens=False, request_time=False
)
CHRONOSID = replace(LIGER, projection="linear", text_input=False, dense_head=False, gap_tokens=True)
FULL_T5 = replace(CAUSAL, backbone="t5", decoder_layers=3, recency_input=True)  # every input


def random_codes(dimensions, items, seed=0):
    """Return distinct semantic IDs in trie order: [items, levels]."""
    sizes = tuple(dimensions.code_sizes)
    numbers = np.random.default_rng(seed).choice(math.prod(sizes), items, replace=False)
    return np.stack(np.unravel_index(np.sort(numbers), sizes), axis=1).astype(np.int64)


def random_generator(config=CAUSAL, dimensions=SMALL, items=30, seed=0):
    """Return a generator in evaluation mode, and its items' codes."""
    torch.manual_seed(seed)
    network = build_network(config, dimensions)
    with torch.no_grad():
        # Norms start at one and some tables at zero, where a misplaced weight would go unseen.
        for parameter in network.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    network.projection.fit_scaling(torch.randn(64, dimensions.embedding_width) + 0.5)
    codes = random_codes(dimensions, items, seed)
    return Generator(network, codes).eval(), codes


def random_histories(network, lengths, seed=0):
    """Return a history of each length. The padding holds noise, which a network must ignore."""
    rng, dimensions = np.random.default_rng(seed), network.dimensions
    shape = len(lengths), max(lengths)
    return HistoryBatch(
        vectors=rng.standard_normal((*shape, network.config.width), dtype=np.float32),
        codes=rng.integers(dimensions.code_sizes, size=(*shape, len(dimensions.code_sizes))),
        gaps=rng.integers(dimensions.gap_token_count, size=shape),
        segments=(np.arange(shape[1], 0, -1) <= np.array(lengths)[:, None]).astype(np.int64),
        request=rng.integers(dimensions.gap_token_count, size=len(lengths)),
    )


def beam_widths(generator, *widths):
    """Fit one width, or one for each level, to a generator's trie."""
    levels = generator.levels
    return fit_widths(
        widths * len(levels) if len(widths) == 1 else widths,
        [len(level.code) for level in levels],
        [level.fanout for level in levels],
    )
