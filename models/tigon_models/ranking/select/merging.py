"""Puts the candidates that the catalogue lacks among the listed ones."""

from collections import deque
from collections.abc import Mapping

from tigon_models.query import RankedItem, Reason, Selection


def with_unknown(
    listed: list[RankedItem],
    scores: Mapping[str, float],
    pinned: Mapping[str, int],
    selection: Selection,
) -> list[RankedItem]:
    """Return a page. `listed` starts at the list's first position, from which `pinned` counts."""
    pins = {pinned[item.item_id]: item for item in listed if item.item_id in pinned}
    known = deque(item for item in listed if item.item_id not in pinned)
    unknown = deque(sorted(scores, key=lambda item_id: -scores[item_id]))
    merged: list[RankedItem] = []
    while (known or unknown or pins) and len(merged) < selection.offset + selection.k:
        if pins and (min(pins) <= len(merged) or not (known or unknown)):
            merged.append(pins.pop(min(pins)))
        elif known and not (unknown and scores[unknown[0]] > known[0].score):
            merged.append(known.popleft())
        else:
            reason = Reason("suggested") if selection.explain else None
            merged.append(RankedItem(unknown[0], scores[unknown.popleft()], "new", reason=reason))
    return merged[selection.offset :]
