"""An item's attributes, and the text and fields that a model reads from them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tigon_models.arrays import Ints

Attributes = dict[str, Any]  # JSON values by name
Scalar = str | int | float | bool

PATH_SEPARATOR = " > "
UNKNOWN_FIELD_VALUE = 0
PROPERTY_NAMES = ("key", "name", "attribute_code", "code", "property", "attribute", "trait_type")
PROPERTY_VALUES = ("value", "values", "option", "options")


def pair_keys(keys: Collection[str]) -> tuple[str, str] | None:
    """Return the keys of a property's name and value, if an object with these keys is one."""
    name = next((key for key in PROPERTY_NAMES if key in keys), None)
    value = next((key for key in PROPERTY_VALUES if key in keys), None)
    return (name, value) if name and value else None


def elements(value: object) -> list[Scalar]:
    """Flatten a value to its scalars: a list's members and a category path's steps."""
    if isinstance(value, str):
        return [step for part in value.split(PATH_SEPARATOR) if (step := part.strip())]
    if isinstance(value, int | float):
        return [value]
    if isinstance(value, list | tuple):
        return [element for member in value for element in elements(member)]
    return []


def spell(scalar: Scalar) -> str:
    """Write a scalar so that 20 and 20.0, which JSON and CSV confuse, read the same."""
    return str(int(scalar)) if isinstance(scalar, float) and scalar.is_integer() else str(scalar)


def item_text(attributes: Mapping[str, object], columns: Sequence[str]) -> str:
    """Return the sentence that the text encoder reads; empty if no text column has a value."""
    values = ((name, ", ".join(map(spell, elements(attributes.get(name))))) for name in columns)
    return " ".join(f"{name}: {value}." for name, value in values if value)


@dataclass(frozen=True)
class Field:
    """A categorical feature: one step of one column, such as the second level of `categories`."""

    column: str
    step: int
    values: list[str]  # value i has number i + 1

    @property
    def size(self) -> int:
        return len(self.values) + 1

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {value: number for number, value in enumerate(self.values, start=1)}

    def number(self, attributes: Mapping[str, object]) -> int:
        steps = elements(attributes.get(self.column))
        if self.step >= len(steps):
            return UNKNOWN_FIELD_VALUE
        return self._numbers.get(spell(steps[self.step]), UNKNOWN_FIELD_VALUE)


def field_numbers(attributes: Sequence[Mapping[str, object]], fields: Sequence[Field]) -> Ints:
    """Number each item's value in each field: -> [items, fields]."""
    numbers = [[field.number(item) for field in fields] for item in attributes]
    return np.array(numbers, dtype=np.int64).reshape(len(attributes), len(fields))
