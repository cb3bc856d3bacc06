"""Which attributes the items have, and of what types: what a filter's values must fit."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches

from tigon_models.attributes import Attributes, Scalar, elements, spell
from tigon_models.catalogue.dates import ANY_ORDER, DAY_FIRST, MONTH_FIRST, read_date
from tigon_models.catalogue.index_entries import named_values
from tigon_models.cells import CatalogueReading, ColumnType, Kind, kind_of
from tigon_models.errors import RequestError

ADDED = "_added"  # when Tigon first met the item
MAX_NAMES = 10_000  # beyond that, names are data, and an unknown one proves nothing
SUGGESTED_AMONG = 200
_SHOWN = 80
_PLAIN: tuple[Kind, ...] = ("boolean", "number", "text")
_UNCLEAR_ORDER = "unclear-order"


class AttributeKinds:
    """It only learns: an attribute stays known after its last item has gone.

    Beside its plain types, an attribute is noted for dates, and for their order of day and month.
    """

    def __init__(
        self,
        kinds: Mapping[str, Iterable[str]] | None = None,
        reading: CatalogueReading | None = None,
    ) -> None:
        self._kinds = {name: frozenset(each) for name, each in (kinds or {}).items()}
        self._kinds[ADDED] = frozenset({"date"})
        self._reading = reading or CatalogueReading()

    def __contains__(self, name: str) -> bool:
        return name in self._kinds

    def learn(self, items: Iterable[Attributes]) -> "AttributeKinds":
        for attributes in items:
            for name, value in named_values(attributes):
                known = self._kinds.get(name)
                has_room = known is not None or len(self._kinds) < MAX_NAMES
                if value is not None and has_room and name != ADDED:
                    self._kinds[name] = frozenset(_kinds_in(value)).union(known or ())
        return self

    def to_json(self) -> dict[str, list[str]]:
        return {name: sorted(kinds) for name, kinds in self._kinds.items() if name != ADDED}

    def may_have(self, name: str, kind: str) -> bool:
        """An attribute without a value so far may have any."""
        return not (kinds := self._kinds.get(name)) or kind in kinds

    def has_text(self, name: str) -> bool:
        return "text" in self._kinds.get(name, ())

    def convert(self, name: str, value: Scalar) -> list[Scalar]:
        """Return a value as each of an attribute's types that it clearly is."""
        if not (kinds := self._kinds.get(name)):
            return [value]
        found = (self._as_kind(name, value, kind) for kind in _PLAIN if kind in kinds)
        return [each for each in found if each is not None]

    def number(self, name: str, value: object) -> float | None:
        """Return a value as one of an attribute's numbers, if it can be."""
        if not isinstance(value, Scalar) or not self.may_have(name, "number"):
            return None
        number = self._as_kind(name, value, "number")
        return None if isinstance(number, str) else number

    def _as_kind(self, name: str, value: Scalar, kind: Kind) -> Scalar | None:
        if kind_of(value) == kind or (kind == "text" and isinstance(value, str)):
            return value
        if isinstance(value, bool):
            return None
        if kind == "text":
            return spell(value)
        column = self._reading.columns.get(name)
        column = column if column and column.kind == kind else ColumnType(kind=kind)
        read: Scalar | None = replace(column, parsed=True).read(spell(value))
        return read if kind_of(read) == kind else None

    def date_orders(self, name: str, field: str) -> tuple[str, ...]:
        """Return the orders of day and month under which an attribute's dates are rightly read."""
        kinds = self._kinds.get(name, frozenset())
        if _UNCLEAR_ORDER not in kinds:
            return (ANY_ORDER,)
        given = self._reading.options.get("date_order")
        proven = kinds & {DAY_FIRST, MONTH_FIRST}
        if len(proven) != 1 and not given:
            raise RequestError(
                f"{field}: the items' dates, such as 01/03/2026, could have the day or the month "
                "first; write them as 2026-03-01, or train with --date-order"
            )
        return ANY_ORDER, min(proven) if len(proven) == 1 else str(given)

    def had(self, name: str) -> str:
        kinds = [kind for kind in _PLAIN if kind in self._kinds[name]]
        return f"the items have only {' and '.join(kinds)} values"

    def misfit(self, name: str, value: Scalar) -> str:
        return f"asks for a {kind_of(value)} value, but {self.had(name)}"

    def name_warnings(self, names: Iterable[str], field: str) -> Iterator[str]:
        for name in names:
            if name in self._kinds and not self._kinds[name]:
                yield f"{field}.{name[:_SHOWN]}: the items have no plain value here"
            elif name not in self._kinds and len(self._kinds) < MAX_NAMES:
                known = {each.casefold(): each for each in list(self._kinds)[:SUGGESTED_AMONG]}
                close = get_close_matches(name[:_SHOWN].casefold(), known, 1)
                advice = f"; did you mean {known[close[0]]!r}?" if close else ""
                yield f"{field}.{name[:_SHOWN]}: no item has this attribute{advice}"


def _kinds_in(value: object) -> Iterator[str]:
    for scalar in elements(value):
        yield kind_of(scalar)
        if date := read_date(scalar):
            yield "date"
            if order := _UNCLEAR_ORDER if len(date.seconds) > 1 else date.order:
                yield order
