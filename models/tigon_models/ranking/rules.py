"""A request's boosts and pins, checked and translated into the catalogue's rows."""

import math
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from tigon_models.arrays import Floats, Ints, Mask
from tigon_models.catalogue.filters import parse_filter, parts_of
from tigon_models.catalogue.live import NO_ROW, LiveCatalogue
from tigon_models.errors import RequestError
from tigon_models.query import Selection
from tigon_models.search.eligible import Eligible

MAX_WARNINGS = 10


class RowBoost(NamedTuple):
    matches: Mask  # shared with the catalogue's cache, so never changed
    lift: float  # in log-odds


@dataclass(slots=True)
class Rules:
    boosts: list[RowBoost]
    pins: dict[int, int]  # rows by their position in the whole list, from 0
    warnings: list[str]

    def lifts(self, rows: Ints) -> Floats:
        matches = np.array([boost.matches[rows] for boost in self.boosts])
        lifts: Floats = np.array([boost.lift for boost in self.boosts], np.float32) @ matches
        return lifts


def read_rules(
    selection: Selection, eligible: Eligible, catalogue: LiveCatalogue, now: int, own: Ints | None
) -> Rules:
    """Pinned rows are taken out of `eligible`, since they already have their positions.

    `own` has the user's rows, in a list that holds no others.
    """
    rules, kinds = Rules([], {}, []), catalogue.kinds
    if not (selection.filter or selection.boost or selection.pin or selection.max_per):
        return rules
    filters = parts_of(selection.filter or {}, "filter")
    warnings = [catalogue.hints.warnings(part, field) for field, part in filters.items()]
    for index, boost in enumerate(selection.boost):
        if not 0 < boost.factor < math.inf:
            raise RequestError(f"boost[{index}].factor: must be above 0")
        field = f"{boost.origin or f'boost[{index}]'}.filter"
        conditions = parse_filter(boost.filter, kinds, now, field)
        warnings.append(catalogue.hints.warnings(boost.filter, field, is_boost=True))
        if boost.factor != 1:
            rules.boosts.append(RowBoost(catalogue.matching(conditions), math.log(boost.factor)))
    for name, most in selection.max_per.items():
        if most < 1:
            raise RequestError(f"max_per.{name[:80]}: must be at least 1")
    warnings.append(kinds.name_warnings(selection.max_per, "max_per"))
    rules.warnings += islice(chain(*warnings), MAX_WARNINGS)
    _read_pins(selection, eligible, catalogue, rules, own)
    return rules


def _read_pins(
    selection: Selection,
    eligible: Eligible,
    catalogue: LiveCatalogue,
    rules: Rules,
    own: Ints | None,
) -> None:
    item_ids, positions = set(), set()
    for index, pin in enumerate(selection.pin):
        if pin.position < 1:
            raise RequestError(f"pin[{index}].position: must be at least 1")
        if pin.item_id in item_ids or pin.position in positions:
            field = "item_id" if pin.item_id in item_ids else "position"
            raise RequestError(f"pin[{index}].{field}: an earlier pin has it too")
        item_ids.add(pin.item_id)
        positions.add(pin.position)
        row = int(catalogue.rows_of([pin.item_id])[0])
        if row in eligible:
            rules.pins[pin.position - 1] = row
            eligible.exclude(np.array([row]))
        elif row == NO_ROW or own is None or row in own:
            cause = "unknown" if row == NO_ROW else "hidden, or ruled out by the request"
            named = pin.origin or f"pin[{index}]"
            rules.warnings.append(f"{named}: {pin.item_id!r} is left out, as it is {cause}")
