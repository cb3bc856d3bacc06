"""An item's attributes, and the text and fields that a model reads from them."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tigon_models.arrays import Ints

Attributes = dict[str, Any]  # JSON values by name
Scalar = str | int | float | bool

PATH_SEPARATOR = " > "
ARROW = re.compile("->|>+|[»›→]|&gt;")  # noqa: RUF001
UNKNOWN_FIELD_VALUE = 0
MAX_DOTTED_NAME = 256
PROPERTY_NAMES = ("key", "name", "attribute_code", "code", "property", "attribute", "trait_type")
PROPERTY_VALUES = ("value", "values", "option", "options")


def pair_keys(keys: Collection[str]) -> tuple[str, str] | None:
    """Return the keys of a property's name and value, if an object with these keys is one."""
    name = next((key for key in PROPERTY_NAMES if key in keys), None)
    value = next((key for key in PROPERTY_VALUES if key in keys), None)
    return (name, value) if name and value else None


def inner_values(name: str, value: object) -> Iterator[tuple[str, Any]]:
    """Yield what is nested in an attribute, by dotted name: `specs.brand`.

    A list's member such as {"name": "colour", "value": "red"} also gives `specs.colour`.
    """
    if isinstance(value, list):
        for member in value:
            if isinstance(member, dict) and (pair := pair_keys(member)):
                yield from inner_values(name, {str(member[pair[0]]): member[pair[1]]})
            yield from inner_values(name, member)
    elif isinstance(value, dict):
        for key, member in value.items():
            if member is not None and len(name) + len(key) < MAX_DOTTED_NAME:
                yield f"{name}.{key}", member
                yield from inner_values(f"{name}.{key}", member)


def value_at(attributes: Mapping[str, object], name: str) -> Any:
    """Return an attribute, or what a dotted name finds inside one; a list if that is several."""
    if name in attributes or "." not in name:
        return attributes.get(name)
    outer = [each for each in attributes if name.startswith(f"{each}.")]
    found = [
        v for each in outer for path, v in inner_values(each, attributes[each]) if path == name
    ]
    return found[0] if len(found) == 1 else found or None


def as_path(text: str, *, slashes: bool) -> str:
    """Respell a category path as `A > B`. With `slashes`, also `A/B`."""
    if slashes:
        text = ">".join(filter(str.strip, re.split(r"(?<!\\)/", text))).replace("\\/", "/")
    steps = ARROW.split(text)
    return PATH_SEPARATOR.join(map(str.strip, steps)) if len(steps) > 1 else text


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
        steps = elements(value_at(attributes, self.column))
        if self.step >= len(steps):
            return UNKNOWN_FIELD_VALUE
        return self._numbers.get(spell(steps[self.step]), UNKNOWN_FIELD_VALUE)


def field_numbers(attributes: Sequence[Mapping[str, object]], fields: Sequence[Field]) -> Ints:
    """Number each item's value in each field: -> [items, fields]."""
    numbers = [[field.number(item) for field in fields] for item in attributes]
    return np.array(numbers, dtype=np.int64).reshape(len(attributes), len(fields))
