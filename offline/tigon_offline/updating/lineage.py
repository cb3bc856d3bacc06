"""What has changed since a version's last full run, and whether that makes another one due."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from tigon_models.bundle.files import Bundle
from tigon_models.timestamps import DAY
from tigon_offline.config.schema import UpdateConfig
from tigon_offline.evaluation.intervals import Estimate
from tigon_offline.training.preparation import Prepared
from tigon_offline.training.warm_start import NEW_ITEM


@dataclass(frozen=True, kw_only=True)
class Lineage:
    """An updated version keeps this in its manifest, under `trained_on.update`."""

    parent: str
    full_run: str  # its version
    full_run_started_at: float
    full_run_events: int
    full_run_items: int  # the warm ones
    full_run_lead: float | None  # the lower end of its ratio to the best count
    updates: int = 0
    new_events: int = 0
    placed_items: int = 0

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        manifest = bundle.manifest
        if stored := manifest.trained_on.get("update"):
            return cls(**stored)
        ratio = manifest.metrics["validation"].get("ratio")
        return cls(
            parent=bundle.version,
            full_run=bundle.version,
            full_run_started_at=manifest.created_at - bundle.document("training")["seconds"],
            full_run_events=manifest.trained_on["events"],
            full_run_items=manifest.warm_count,
            full_run_lead=ratio["low"] if ratio else None,
        )

    def after(self, update: Prepared) -> Self:
        assert update.start is not None
        placed = update.start.rows[: update.warm_count] == NEW_ITEM
        new = update.learned_log.timestamps > update.start.since
        return replace(
            self,
            parent=update.start.parent.version,
            updates=self.updates + 1,
            new_events=self.new_events + int(new.sum()),
            placed_items=self.placed_items + int(placed.sum()),
        )

    def reasons_for_full_run(
        self,
        limits: UpdateConfig,
        lead: Estimate | None,
        new_types: Sequence[str],
        erased_at: Sequence[int],
    ) -> Iterator[str]:
        """`lead` is the latest gate's ratio to the best count."""
        if self.updates > limits.max_updates:
            yield f"{self.updates} updates in a row (update.max_updates is {limits.max_updates})"
        if (share := self.placed_items / self.full_run_items) > limits.max_placed_share:
            yield f"{share:.0%} more items have been placed than the tokenizer was fitted on"
        if (share := self.new_events / self.full_run_events) > limits.max_new_share:
            yield f"{share:.0%} more events have come than the last full run had"
        if lead and self.full_run_lead and lead.high < self.full_run_lead:
            yield (
                f"drift: the model is now at most {lead.high:.2f} times as good as the best count, "
                f"where it was at least {self.full_run_lead:.2f} times"
            )
        if new_types:
            yield f"the model has no place for the event types {', '.join(map(repr, new_types))}"
        erased = self.erased_since(erased_at)
        if erased and (days := (time.time() - min(erased)) / DAY) >= limits.max_erased_days:
            yield f"the weights were trained on a user who was erased {days:.0f} days ago"

    def erased_since(self, erased_at: Sequence[int]) -> list[int]:
        return [moment for moment in erased_at if moment >= int(self.full_run_started_at)]
