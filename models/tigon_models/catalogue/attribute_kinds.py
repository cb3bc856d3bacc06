"""Which attributes the items have, and of what types, so that a mistyped filter is noticed."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from itertools import chain

from tigon_models.attributes import Attributes, elements, inner_values
from tigon_models.bundle.files import Bundle
from tigon_models.catalogue.attribute_table import AttributeTable
from tigon_models.cells import kind_of

MAX_NAMES = 10_000  # beyond that, names are data, and an unknown one proves nothing
SUGGESTED_AMONG = 200
_SHOWN = 80


class AttributeKinds:
    """It only learns: an attribute stays known after its last item has gone."""

    def __init__(self, kinds: Mapping[str, Iterable[str]] | None = None) -> None:
        self._kinds = {name: frozenset(each) for name, each in (kinds or {}).items()}

    @classmethod
    def of(cls, bundle: Bundle) -> "AttributeKinds":
        if (bundle.path / "attribute_kinds.json").exists():
            return cls(bundle.document("attribute_kinds"))
        table = AttributeTable(bundle.arrays("attributes"))  # format 1 didn't list them
        return cls().learn(map(table.__getitem__, range(bundle.manifest.item_count)))

    def learn(self, items: Iterable[Attributes]) -> "AttributeKinds":
        for attributes in items:
            nested = (inner_values(name, value) for name, value in attributes.items())
            for name, value in chain(attributes.items(), *nested):
                known = self._kinds.get(name)
                if value is not None and (known is not None or len(self._kinds) < MAX_NAMES):
                    self._kinds[name] = frozenset(map(kind_of, elements(value))).union(known or ())
        return self

    def to_json(self) -> dict[str, list[str]]:
        return {name: sorted(kinds) for name, kinds in self._kinds.items()}

    def name_warnings(self, names: Iterable[str], field: str) -> Iterator[str]:
        for name in names:
            if name not in self._kinds and len(self._kinds) < MAX_NAMES:
                known = {each.casefold(): each for each in list(self._kinds)[:SUGGESTED_AMONG]}
                close = get_close_matches(name[:_SHOWN].casefold(), known, 1)
                advice = f"; did you mean {known[close[0]]!r}?" if close else ""
                yield f"{field}.{name[:_SHOWN]}: no item has this attribute{advice}"

    def filter_warnings(self, conditions: Mapping[str, object], field: str) -> Iterator[str]:
        """The filter must have been parsed, so that its shape is known to be valid."""
        yield from self.name_warnings(conditions, field)
        for name, wanted in conditions.items():
            values = list(wanted.values()) if isinstance(wanted, Mapping) else wanted
            had = self._kinds.get(name)
            if had is not None and (odd := set(map(kind_of, elements(values))) - had):
                yield (
                    f"{field}.{name[:_SHOWN]}: asks for a {min(odd)} value, but the items have "
                    + (f"only {' and '.join(sorted(had))} values" if had else "no plain value here")
                )
