"""Reads the manifests of earlier formats as today's. A stored bundle is never rewritten."""

from collections.abc import Callable
from typing import Any

Document = dict[str, Any]

_FORMAT_1_FEATURES = (
    *("cosine", "text", "seen"),
    *("generator", "co_occurrence", "popularity", "weekly_trend", "monthly_trend"),
)


def _from_format_1(manifest: Document) -> Document:
    """It knew its eight weights by their places, had fixed sources, and read no baskets."""
    manifest = dict(manifest)
    fusion = manifest.pop("fusion")
    repeats = [] if manifest["defaults"]["exclude_seen"] else ["seen"]
    manifest["network"] = manifest["network"] | {"type_input": False}
    manifest["events"] = {"types": [], "ties": "sequence"}
    manifest["hybrid"] = {
        "sources": ["beam", "given", "dense", *repeats, "cold"],
        "features": _FORMAT_1_FEATURES,
        "scorer": "linear",
        "popular_half_life": None,
        **{name: fusion[name] for name in ("weights", "weights_with_now", "cold_offset")},
    }
    return manifest


# Each step leads from its format to the next.
MIGRATIONS: dict[int, Callable[[Document], Document]] = {1: _from_format_1}
