"""What was understood of the files: in short for `train`, and in full for `inspect`."""

from dataclasses import asdict, astuple, dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tigon_models.kinds import Kind
from tigon_models.timestamps import DAY, HOUR, MONTH, WEEK
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.meaning.fees import fees_warning, likely_fees
from tigon_offline.data.reading.meaning.ratings import RatingScale
from tigon_offline.data.sufficiency import shortfall

_YEAR_1980 = 315_532_800
_GAP_BINS = {
    "none": 0,
    "under an hour": 1,
    "an hour to a day": HOUR,
    "a day to a week": DAY,
    "a week to a month": WEEK,
    "a month or more": MONTH,
}
_SUMMARY_LINES = 8
_HEAVY_USER_EVENTS = 1_000
_HEAVY_USER_SHARE = 0.2


@dataclass(frozen=True)
class ReadingReport:
    dataset: Dataset
    columns: dict[str, str]  # the column chosen for each role
    event_types: dict[str, int]  # rows of each type, before any were left out
    rating_scale: RatingScale | None
    listed_items: int  # how many items the catalogue's files name
    findings: Findings

    @cached_property
    def fees(self) -> dict[str, str]:
        return likely_fees(self.dataset.catalogue)

    def headline(self) -> str:
        log = self.dataset.log
        return (
            f"{count_of(len(log), 'event')}, {count_of(len(log.user_ids), 'user')}, "
            f"{count_of(len(self.dataset.catalogue), 'item')}, from "
            f"{_moment(log.timestamps.min())} to {_moment(log.timestamps.max())} UTC"
        )

    def summary(self) -> str:
        """The counts, the columns, and the first things that were skipped or look wrong."""
        catalogue = self.dataset.catalogue
        chosen = [f"{role}: {name}" for role, name in self.columns.items()]
        if catalogue.embeddings is None:
            chosen.append(f"text: {', '.join(catalogue.text_columns) or 'none'}")
        remarks = _first_few([f"Skipped {entry}" for entry in self.findings.skipped])
        remarks += _first_few([f"Warning: {warning}" for warning in self.warnings()])
        opening = [f"Read {self.headline()}", f"Columns: {'; '.join(chosen)}"]
        if (lists := self.dataset.shown) is not None:
            opening.append(f"Read {count_of(len(lists), 'shown list')}")
        return "\n".join([*opening, *dict.fromkeys(self.findings.decisions), *remarks])

    def warnings(self) -> list[str]:
        log = self.dataset.log
        found = [fees_warning(self.fees)] if self.fees else []
        found += dict.fromkeys(self.findings.warnings)
        # Placeholder dates and cut-off numbers parse well, and then distort every gap they touch.
        early = int((log.timestamps < _YEAR_1980).sum())
        if 0 < early < len(log) / 2:
            found.append(f"{count_of(early, 'event')} dated before 1980, unlike the rest")
        heaviest = int(log.lengths.argmax())
        events = int(log.lengths[heaviest])
        if events >= max(_HEAVY_USER_EVENTS, _HEAVY_USER_SHARE * len(log)):
            found.append(
                f"user {log.user_ids[heaviest]!r} has {events:,} events, {events / len(log):.0%} "
                "of the log; if it is a bot or a shared guest ID, leave it out with --missing-id"
            )
        return found

    def describe(self) -> dict[str, Any]:
        """Everything, as JSON values."""
        log, catalogue = self.dataset.log, self.dataset.catalogue
        follows = log.positions[1:] > 0
        gaps = np.diff(log.timestamps)
        bins = np.searchsorted(list(_GAP_BINS.values()), gaps[follows], side="right") - 1
        histogram = np.bincount(bins, minlength=len(_GAP_BINS)).tolist()
        embeddings = catalogue.embeddings
        sizes = np.diff(log.visit_offsets)
        counts = [len(log)] if log.kinds is None else np.bincount(log.kinds).tolist()
        kinds = {Kind(kind).label: count for kind, count in enumerate(counts) if count}
        return {
            "users": len(log.user_ids),
            "items": len(catalogue),
            "events": len(log),
            "ties": log.ties,
            "visits": len(sizes),
            "baskets": int((sizes > 1).sum()),
            "largest_visit": int(sizes.max()),
            "returns": kinds.get(Kind.RETURN.label, 0),
            "first_timestamp": int(log.timestamps.min()),
            "last_timestamp": int(log.timestamps.max()),
            "items_without_events": len(catalogue) - int(np.count_nonzero(np.bincount(log.items))),
            "items_without_catalogue_row": len(catalogue) - self.listed_items,
            "users_with_one_event": int((log.lengths == 1).sum()),
            "longest_history": int(log.lengths.max()),
            "repeated_events": int((follows & (gaps == 0) & (np.diff(log.items) == 0)).sum()),
            "gaps": dict(zip(_GAP_BINS, histogram, strict=True)),
            "columns": self.columns,
            "event_types": self.event_types,
            "event_kinds": {name: log.event_kinds.of_type(name).label for name in log.type_names},
            "events_by_kind": kinds,
            "rating_scale": self.rating_scale and list(astuple(self.rating_scale)),
            "group_column": catalogue.group_column,
            "attributes": {name: _kind(t) for name, t in catalogue.attributes.schema.items()},
            "text_columns": list(catalogue.text_columns),
            "field_columns": list(catalogue.field_columns),
            "embedding_width": None if embeddings is None else embeddings.shape[1],
            "skipped": [asdict(entry) for entry in self.findings.skipped],
            "likely_fees": self.fees,
            "warnings": self.warnings(),
            "notes": list(dict.fromkeys(self.findings.notes)),
            "decisions": list(dict.fromkeys(self.findings.decisions)),
            "shortfall": shortfall(self.dataset),
        }


def _first_few(lines: list[str]) -> list[str]:
    if (omitted := len(lines) - _SUMMARY_LINES) <= 0:
        return lines
    return [*lines[:_SUMMARY_LINES], f"… and {omitted} more, which `tigon inspect` lists"]


def _moment(seconds: int) -> str:
    return f"{datetime.fromtimestamp(int(seconds), UTC):%Y-%m-%d %H:%M:%S}"


def _kind(dtype: pl.DataType) -> str:
    if dtype.is_nested():
        return "list" if dtype == pl.List else "object"
    return "number" if dtype.is_numeric() else "boolean" if dtype == pl.Boolean else "string"
