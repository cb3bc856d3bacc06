"""Warnings about a filter's values that no item has, such as a brand in the wrong case."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

from tigon_models.attributes import Attributes, elements
from tigon_models.catalogue.attribute_index import AttributeIndex
from tigon_models.catalogue.attribute_kinds import AttributeKinds
from tigon_models.catalogue.filters import value_keys
from tigon_models.catalogue.index_entries import named_values

MAX_VALUES = 20  # a longer list comes from a program, and may well name values that are sold out
CACHED_CONDITIONS = 1_024
_SHOWN = 80


class ValueHints:
    """The index holds only hashes, so a value's other spellings are guessed and then looked up."""

    def __init__(
        self,
        index: AttributeIndex,
        kinds: AttributeKinds,
        sample: Callable[[], Iterable[Attributes]],
    ) -> None:
        self._index, self._kinds, self._sample = index, kinds, sample
        self._cache: dict[tuple[object, ...], list[str]] = {}

    def forget(self) -> None:
        self._cache.clear()

    def warnings(
        self, conditions: Mapping[str, object], field: str, *, is_boost: bool = False
    ) -> Iterator[str]:
        """`conditions` have passed `parse_filter`.

        A filter that matches nothing shows that by itself. A boost doesn't, so it gets a warning.
        """
        yield from self._kinds.name_warnings(conditions, field)
        for name, wanted in conditions.items():
            if isinstance(wanted, str | list | tuple):
                hints = self._hints(name, wanted, is_needed=is_boost)
            elif isinstance(wanted, Mapping):
                hints = self._hints(name, wanted.get("in"), is_needed=is_boost)
                hints = hints + self._hints(name, wanted.get("not"), is_needed=False)
            else:
                continue
            for hint in hints:
                yield f"{field}.{name[:_SHOWN]}: {hint}"

    def _hints(self, name: str, wanted: object, *, is_needed: bool) -> list[str]:
        values = wanted if isinstance(wanted, list | tuple) else [wanted]
        if wanted is None or len(values) > MAX_VALUES:
            return []
        if (hints := self._cache.get(key := (name, is_needed, *values))) is None:
            if len(self._cache) == CACHED_CONDITIONS:
                self.forget()
            hints = self._cache[key] = self._find(name, list(values), is_needed)
        return hints

    def _find(self, name: str, values: list[object], is_needed: bool) -> list[str]:
        if not self._kinds.has_text(name):
            return []
        texts = [value for value in values if isinstance(value, str)]
        spellings = {text: self._spellings(name, text) for text in texts}
        keys = {
            each: value_keys(name, each, self._kinds, name)
            for guesses in spellings.values()
            for each in guesses
        }
        present = self._index.present([key for each in keys.values() for key in each])
        found = {
            text: next((each for each in guesses if not present.isdisjoint(keys[each])), None)
            for text, guesses in spellings.items()
        }
        if is_needed and texts and texts == values and not any(found.values()):
            return [f"no item has {' or '.join(repr(text[:_SHOWN]) for text in found)}"]
        return [
            f"no item has {text[:_SHOWN]!r}; did you mean {meant[:_SHOWN]!r}?"
            for text, meant in found.items()
            if meant not in (None, text)
        ]

    def _spellings(self, name: str, text: str) -> list[str]:
        """The text itself comes first."""
        bare = text.strip()
        sampled = self._sampled.get((name, bare.casefold()), bare)
        return [text, sampled, bare, bare.title(), bare.capitalize(), bare.lower(), bare.upper()]

    @cached_property
    def _sampled(self) -> dict[tuple[str, str], str]:
        """Finds spellings that follow no rule, such as "iPhone"."""
        return {
            (name, text.casefold()): text
            for attributes in self._sample()
            for name, value in named_values(attributes)
            for text in elements(value)
            if isinstance(text, str) and len(text) <= _SHOWN
        }
