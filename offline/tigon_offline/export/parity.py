"""Checks that an exported model computes what the trained one does."""

from collections.abc import Sequence

import numpy as np

from tigon_models.arrays import Floats, Ints
from tigon_models.engines.base import LOWEST_LOG_PROBABILITY, Engine, HistoryBatch
from tigon_models.errors import BundleError

TOLERANCE = 2e-3


def check_parity(
    exported: Engine,
    reference: Engine,
    histories: HistoryBatch,
    widths: Sequence[int] | None,
    content: tuple[Floats, Ints],
) -> None:
    """Raise BundleError unless two engines agree. Without `widths`, there is no generator."""
    last_event = (array[:1, -1:].copy() for array in histories[:-1])
    lone = HistoryBatch._make([*last_event, histories.request[:1]])
    for batch in (histories, lone):
        ours, theirs = exported.encode(batch), reference.encode(batch)
        _require_close("dense query", ours.queries, theirs.queries)
        if widths is not None:
            # Near-ties may send two beams apart, so each engine's items are scored by the other.
            rows, scores = exported.generate(ours, widths)
            found = scores > LOWEST_LOG_PROBABILITY
            expected = reference.score(theirs, rows)
            _require_close("beam search", scores[found], expected[found])
            _require_close("generator's score", exported.score(ours, rows), expected)
            best = reference.generate(theirs, widths)[1][:, 0]
            _require_close("best beam", np.sort(abs(scores[:, 0] - best))[: len(best) // 2], 0)
    _require_close("projection", exported.project(*content)[0], reference.project(*content)[0])


def _require_close(what: str, actual: Floats, expected: Floats | float) -> None:
    if not np.allclose(actual, expected, rtol=TOLERANCE, atol=TOLERANCE):
        raise BundleError(
            f"the exported {what} differs from PyTorch's by {np.abs(actual - expected).max():.2g}, "
            "so the version was not added"
        )
