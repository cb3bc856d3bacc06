"""Fit a tokenizer on the warm items, and give every item its semantic ID."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from tigon_models.arrays import Floats, Ints, Mask, unit_rows
from tigon_models.errors import InputError
from tigon_models.semantic_ids.quantizers import Quantizer, Tokenizer
from tigon_offline.config.tokenizer import TokenizerConfig
from tigon_offline.data.dataset import Log
from tigon_offline.tokenizers.collisions import add_collision_code, append_codes
from tigon_offline.tokenizers.famae import fit_famae
from tigon_offline.tokenizers.gaoq import fit_gaoq
from tigon_offline.tokenizers.neighbours import blend_neighbours
from tigon_offline.tokenizers.residual_kmeans import fit_residual_kmeans
from tigon_offline.tokenizers.rqvae import fit_rqvae
from tigon_offline.tokenizers.sizes import prefix_sizes
from tigon_offline.tokenizers.steps import Budget, Curves


@dataclass(frozen=True)
class SemanticIds:
    """Warm items' codes are unique. Cold items all end in the last level's last code."""

    codes: Ints  # [items, levels]
    sizes: tuple[int, ...]  # [levels]
    tokenizer: Tokenizer
    statistics: dict[str, Any]  # JSON


def fit_tokenizer(
    config: TokenizerConfig,
    *,
    embeddings: Floats,
    fields: Ints,
    field_sizes: Sequence[int],
    warm: Mask,
    log: Log,
    seed: int,
    device: torch.device,
    late: Mask | None = None,
    seconds: float | None = None,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> SemanticIds:
    """Learn semantic IDs from the warm items and their events in `log`, and from nothing else.

    `embeddings` is [items, width], raw. `fields` is [items, fields], without the item ID, each
    value below its field's size. `seconds` cuts gradient training short; k-means always finishes.
    The `late` items get unique codes too, from their content, and change no other item's.
    """
    if not warm.any():
        raise InputError("No item has enough events to train on: give a longer log.")
    late = np.zeros_like(warm) if late is None else late
    sizes = prefix_sizes(config, int(warm.sum()), int(late.sum()))
    rng = np.random.default_rng(seed)
    budget = Budget(seconds, on_progress)
    log = log.keep(warm[log.items])
    log = replace(log, items=(np.cumsum(warm) - 1)[log.items])

    curves: dict[str, Curves] = {}
    if config.source == "famae":
        share = 0.7 if config.kind == "rqvae" else 0.95
        vectors, field_embeddings, curves["famae"] = fit_famae(
            log, fields[warm], field_sizes, config, rng, device, budget.part(0, share)
        )
        budget = budget.part(share, 1)
    else:
        vectors, field_embeddings = embeddings[warm].astype(np.float32, copy=False), None
    mean, scale = _standardise(vectors, per_dimension=config.source == "text")
    if config.source == "text" and config.neighbour_weight:
        _blend_neighbours(vectors, log, config.neighbour_weight)

    quantizer: Quantizer
    if config.kind == "gaoq":
        quantizer, warm_codes = fit_gaoq(vectors, sizes, config, rng, budget.on_progress)
        moved = 0
    else:
        if config.kind == "rqvae":
            quantizer, curves["rqvae"] = fit_rqvae(vectors, sizes, config, rng, device, budget)
        else:
            iterations = config.kmeans_iterations
            quantizer = fit_residual_kmeans(vectors, sizes, iterations, rng, budget.on_progress)
        prefixes = quantizer.prefixes(vectors)
        popularity = np.bincount(log.items, minlength=len(vectors))
        warm_codes = add_collision_code(
            prefixes, sizes, quantizer.codebooks[-1], popularity, config.max_per_prefix
        )
        moved = int((warm_codes[:, :-1] != prefixes).any(axis=1).sum())

    tokenizer = Tokenizer(mean, scale, quantizer, field_embeddings)
    codes = np.zeros((len(warm), len(sizes) + 1), dtype=np.int64)
    codes[warm] = warm_codes
    codes[~warm, :-1] = tokenizer.prefixes(embeddings[~warm], fields[~warm])
    if late.any():
        prefixes = codes[late, :-1]
        # Items without content are all alike, and would share one prefix.
        blank = ~(embeddings if config.source == "text" else fields)[late].any(axis=1)
        prefixes[blank] = rng.integers(sizes, size=(blank.sum(), len(sizes)))
        codes[late] = append_codes(warm_codes, prefixes, sizes, config.max_per_prefix)
    in_trie = warm | late
    codes[~in_trie, -1] = reserved = int(codes[in_trie, -1].max()) + 1
    sizes = (*sizes, reserved + 1)
    statistics = code_statistics(codes[in_trie], sizes) | {"moved_items": moved, "curves": curves}
    on_progress(1.0)
    return SemanticIds(codes, sizes, tokenizer, statistics)


def _standardise(vectors: Floats, *, per_dimension: bool) -> tuple[Floats, Floats]:
    """Centre and scale in place. One scale for all dimensions keeps a learned geometry."""
    mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
    if not len(mean) or not np.isfinite(mean).all():
        raise InputError("Item embeddings are empty or hold NaN or infinity: give finite vectors.")
    vectors -= mean
    variance = np.einsum("iw,iw->w", vectors, vectors) / len(vectors)
    typical = float(variance.mean()) or 1.0
    # The floor keeps a nearly constant dimension from being blown up into noise.
    floored = np.maximum(variance, typical / 100) if per_dimension else np.full_like(mean, typical)
    scale = np.sqrt(floored)
    vectors /= scale
    return mean, scale


def _blend_neighbours(vectors: Floats, log: Log, weight: float) -> None:
    """Draw items that occur together towards each other, in place, so that they share codes."""
    length = np.linalg.norm(vectors, axis=1).mean()
    own = unit_rows(vectors)
    # An item without text gets a random direction, which its neighbours then share.
    own += np.random.default_rng(0).standard_normal(own.shape, np.float32) * 1e-4
    vectors[:] = blend_neighbours(unit_rows(own), log, weight)
    vectors *= length or 1.0


def code_statistics(codes: Ints, sizes: tuple[int, ...]) -> dict[str, Any]:
    """Describe codebook use and collisions among the warm items' codes: [items, levels]."""
    shares = [np.unique(level, return_counts=True)[1] / len(codes) for level in codes.T]
    keys = np.ravel_multi_index(tuple(codes.T[:-1]), sizes[:-1])
    _, loads = np.unique(keys, return_counts=True)
    return {
        "sizes": list(sizes),
        "codebook_use": [len(used) / size for used, size in zip(shares, sizes, strict=True)],
        "perplexity": [float(np.exp(-used @ np.log(used))) for used in shares],
        "prefixes": len(loads),
        "collision_rate": 1 - len(loads) / len(codes),
        "largest_prefix": int(loads.max()),
    }
