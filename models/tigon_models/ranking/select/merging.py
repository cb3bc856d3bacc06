"""Puts the candidates that the catalogue lacks among the listed ones."""

from collections import deque
from collections.abc import Mapping

from tigon_models.query import RankedItem, Reason, Selection


def with_unknown(
    listed: list[RankedItem], scores: Mapping[str, float], selection: Selection
) -> list[RankedItem]:
    """Return a page. `listed` starts at the list's first position, and its pins stay in place."""
    pins = {position: item for position, item in enumerate(listed) if item.source == "pinned"}
    wanted = {pin.item_id: pin.position - 1 for pin in selection.pin}
    pins = {max(wanted[item.item_id], position): item for position, item in pins.items()}
    known = deque(item for item in listed if item.source != "pinned")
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
