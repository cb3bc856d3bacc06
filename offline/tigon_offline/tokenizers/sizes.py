"""How many codes each level of a prefix gets."""

import math

from tigon_models.errors import InputError
from tigon_offline.config.tokenizer import RESID_PREFIX_ITEMS, TokenizerConfig


def prefix_sizes(config: TokenizerConfig, items: int, late: int = 0) -> tuple[int, ...]:
    """Return the configured sizes, or those that suit these items. `late` more must fit too."""
    if config.sizes:
        sizes = config.sizes
    elif config.kind == "rqvae":
        sizes = (_rqvae_size(items),) * config.rqvae_levels
    elif config.kind == "gaoq":
        sizes = _gaoq_sizes(items, config.gaoq_prefix_items)
    else:
        sizes = _kmeans_sizes(items)
    items += late
    if (room := math.prod(sizes) * config.max_per_prefix) < items:
        raise InputError(
            f"Code sizes {list(sizes)} have room for {room:,} items and there are {items:,}: "
            "raise tokenizer.sizes or tokenizer.max_per_prefix."
        )
    return sizes


def _kmeans_sizes(items: int) -> tuple[int, ...]:
    """About three prefixes an item: 256 x 128 for 12,000, and a third level past 512 x 512."""
    bits = round(math.log2(3 * items))
    levels = 2 if bits <= 18 else 3
    shares = [(bits + level) // levels for level in reversed(range(levels))]
    return tuple(min(2**share, _most_clusters(items)) for share in shares)


def _rqvae_size(items: int) -> int:
    """LIGER's 256 a level, from about a thousand items to a million."""
    size = 256 if items <= 2**20 else 512 if items <= 2**23 else 1024
    return min(size, _most_clusters(items))


def _gaoq_sizes(items: int, prefix_items: int) -> tuple[int, ...]:
    """ReSID's 32 x 40 for 24,000 items, with more clusters for more items or fewer to a prefix."""
    if prefix_items == 1:
        # With far more anchors than a cluster has items, each item finds one that suits it.
        return (_rqvae_size(items),) * 2
    first = min(max(32, _power_of_two_below(items // 750)), max(2, math.isqrt(items) // 2))
    finer = first * _power_of_two_below(RESID_PREFIX_ITEMS // prefix_items)
    first = min(256, finer, max(first, _most_clusters(items)))
    return first, math.ceil(items / (first * min(prefix_items, math.cbrt(items))))


def _most_clusters(items: int) -> int:
    """A code says nothing unless a few items share it."""
    return max(2, _power_of_two_below(items // 3))


def _power_of_two_below(number: int) -> int:
    return 1 << max(number.bit_length() - 1, 0)
