"""The sentence that an encoder reads of an item."""

from collections.abc import Mapping, Sequence

from tigon_models.attributes import elements, spell, value_at
from tigon_models.text.markup import plain_text


def text_values(
    attributes: Mapping[str, object], columns: Sequence[str], *, strips_html: bool = True
) -> dict[str, str]:
    """Return each text column that has a value, as text."""
    texts = {}
    for name in columns:
        value = value_at(attributes, name)
        if text := ", ".join(map(spell, elements(_plain(value) if strips_html else value))):
            texts[name] = text
    return texts


def sentence(values: Mapping[str, str], *, column_names: bool) -> str:
    if not column_names:
        return ". ".join(values.values())
    return " ".join(f"{name}: {value}." for name, value in values.items())


def _plain(value: object) -> object:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return plain_text(value) if isinstance(value, str) else value
