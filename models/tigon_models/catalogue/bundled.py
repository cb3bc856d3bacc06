"""The part of a bundle that rules read: its items' index, types, ages and variant groups."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Ints
from tigon_models.attributes import Attributes
from tigon_models.bundle.files import Bundle, BundleWriter
from tigon_models.catalogue.attribute_index import build_attribute_index, sorted_index
from tigon_models.catalogue.attribute_kinds import AttributeKinds
from tigon_models.catalogue.attribute_table import (
    AttributeTable,
    build_attribute_table,
    catalogue_reading,
    remembers_reading,
)
from tigon_models.catalogue.dates import DATE_HINT
from tigon_models.catalogue.index_entries import date_entries, index_entries
from tigon_models.catalogue.variants import USUAL_COLUMN, group_keys


class BundledAttributes(NamedTuple):
    by_value: Mapping[str, NDArray[Any]]  # the attribute index
    kinds: AttributeKinds
    added: Ints  # [items], when Tigon first met each, in Unix seconds
    group_column: str | None
    groups: Ints  # [items]


def write_attributes(
    writer: BundleWriter,
    item_ids: Sequence[str],
    items: Callable[[], Iterable[Attributes]],
    added: Ints,
    group_column: str | None,
) -> None:
    kinds = AttributeKinds().learn(items())
    if group_column is None and USUAL_COLUMN not in kinds:
        group_column = USUAL_COLUMN
    writer.arrays("attributes", build_attribute_table(items()))
    writer.arrays("attribute_index", build_attribute_index(enumerate(map(index_entries, items()))))
    writer.document("attribute_kinds", kinds.to_json())
    writer.document("variants", {"column": group_column})
    writer.array("groups", group_keys(group_column, item_ids, items()))
    writer.array("added", added)


def read_attributes(bundle: Bundle) -> BundledAttributes:
    if not _has_added(bundle):
        return _migrated(bundle)
    return BundledAttributes(
        bundle.arrays("attribute_index"),
        AttributeKinds(bundle.document("attribute_kinds"), catalogue_reading(bundle)),
        bundle.array("added"),
        group_column_of(bundle),
        bundle.array("groups"),
    )


def group_column_of(bundle: Bundle) -> str | None:
    return bundle.document("variants")["column"] if _has_added(bundle) else USUAL_COLUMN


def added_times(bundle: Bundle) -> dict[str, int]:
    """Return when Tigon first met each item, where the bundle knows."""
    item_ids, manifest = bundle.document("item_ids"), bundle.manifest
    if _has_added(bundle):
        return dict(zip(item_ids, bundle.array("added").tolist(), strict=True))
    return dict.fromkeys(item_ids[manifest.warm_count :], manifest.created_at)


def _has_added(bundle: Bundle) -> bool:
    return (bundle.path / "arrays" / "added.npy").exists()


def _migrated(bundle: Bundle) -> BundledAttributes:
    """Formats 1 and 2 had no dates, ages or groups, and format 1 no types or nested values."""
    manifest, table = bundle.manifest, AttributeTable(bundle.arrays("attributes"))
    rows, reading = range(manifest.item_count), catalogue_reading(bundle)
    if remembers_reading(bundle) and (bundle.path / "attribute_kinds.json").exists():
        kinds = AttributeKinds(bundle.document("attribute_kinds"), reading)
        entries = {
            row: found
            for row in table.rows_matching(DATE_HINT)
            if (found := date_entries(table[row]))
        }
        kinds.learn(map(table.__getitem__, entries))
        index, dates = bundle.arrays("attribute_index"), build_attribute_index(entries.items())
        if entries:
            index = sorted_index({name: np.append(index[name], dates[name]) for name in dates})
    else:
        kinds = AttributeKinds(None, reading).learn(map(table.__getitem__, rows))
        index = build_attribute_index((row, index_entries(table[row])) for row in rows)
    # A trained item counts as old as the log, and a cold one as the bundle.
    added = np.full(len(rows), manifest.created_at)
    added[: manifest.warm_count] = manifest.trained_on["first_timestamp"]
    groups = np.zeros(len(rows), np.int64)
    if USUAL_COLUMN in kinds:
        groups = group_keys(USUAL_COLUMN, bundle.document("item_ids"), map(table.__getitem__, rows))
    return BundledAttributes(index, kinds, added, USUAL_COLUMN, groups)
