"""The stored rules that apply to a list, given its placement and its time."""

from bisect import bisect_right
from collections.abc import Mapping
from functools import lru_cache, reduce
from typing import Any

from tigon_models.bundle.experiment import Experiment
from tigon_service.placements.placement import ALL, Campaign, Content, content_of, span_of
from tigon_service.placements.rules import Fields, combine, fields_of

_ONLY_FOR_RECOMMEND = ("predict", "mode", "beam", "only_seen")
_CACHED_COMBINATIONS = 1_024


class Rulebook:
    """Never changes, so requests read it without a lock. A saved placement makes a new one."""

    def __init__(self, placements: Mapping[str, Content]) -> None:
        self.placements = placements
        self._spans = {name: list(map(span_of, it["campaigns"])) for name, it in placements.items()}
        # The rules change only when a campaign starts or ends, so they are combined once for each
        # stretch of time between two of those.
        self._changes = {
            name: sorted(
                {t for it in (name, ALL) for span in self._spans.get(it, ()) for t in span}
            )
            for name in placements
        }
        self._combined = lru_cache(_CACHED_COMBINATIONS)(self._combine)
        self._variant: tuple[str, Rulebook] | None = None

    def fields(self, placement: str | None, now: int, is_about_items: bool) -> Fields | None:
        """The caller must not change them."""
        name = placement if placement in self._changes else ALL
        if (changes := self._changes.get(name)) is None:
            return None
        passed = bisect_right(changes, now)
        return self._combined(name, changes[passed - 1] if passed else None, is_about_items)

    def live_campaigns(self, placement: str, now: float) -> list[Campaign]:
        spans = self._spans.get(placement, ())
        return [
            self.placements[placement]["campaigns"][index]
            for index, (start, end) in enumerate(spans)
            if start <= now < end
        ]

    def attributes(self, placement: str) -> list[str]:
        """Return the attributes that a token may see there."""
        listing = (self.placements[it] for it in (placement, ALL) if it in self.placements)
        return [name for each in listing for name in each["attributes"]]

    def with_draft(self, name: str, content: Content) -> "Rulebook":
        return Rulebook({**self.placements, name: content})

    def for_variant(self, experiment: Experiment) -> "Rulebook":
        """An experiment's rules stand in for its placement's. The campaigns stay."""
        if (variant := self._variant) is None or variant[0] != experiment.id:
            name = experiment.placement or ALL
            fields: dict[str, Any] = {**self.placements.get(name, {}), "rules": experiment.rules}
            variant = self._variant = experiment.id, self.with_draft(name, content_of(fields))
        return variant[1]

    def _combine(self, placement: str, since: float | None, is_about_items: bool) -> Fields:
        layers = []
        for name in filter(self.placements.__contains__, dict.fromkeys((placement, ALL))):
            origin = f"placement {name!r}"
            for campaign in self.live_campaigns(name, float("-inf") if since is None else since):
                named = f"{origin}, campaign {campaign['name']!r}: "
                layers.append(fields_of(campaign["rules"], named))
            layers.append(fields_of(self.placements[name]["rules"], f"{origin}: "))
        if is_about_items:
            layers = [
                {k: v for k, v in it.items() if k not in _ONLY_FOR_RECOMMEND} for it in layers
            ]
        return reduce(lambda below, layer: combine(layer, below), reversed(layers))


NO_RULES = Rulebook({})
