"""Turns a request's or a placement's rules into a query's fields, and adds two sets of them up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tigon_models.catalogue.filters import Filters
from tigon_models.query import Boost, Pin

Fields = dict[str, Any]  # named as `Query`'s

# A body's fields that a query doesn't take as they are.
_TRANSLATED = frozenset(
    {"history", "user_id", "item_id", "item_ids", "now", "boost", "pin", "new_item_share"}
)


def fields_of(body: Mapping[str, Any], origin: str = "") -> Fields:
    """A null is a field that wasn't given. `origin` names stored rules in warnings and errors."""
    fields = {name: it for name, it in body.items() if it is not None and name not in _TRANSLATED}
    if boosts := body.get("boost"):
        fields["boost"] = [
            Boost(**each, origin=origin and f"{origin}boost[{n}]") for n, each in enumerate(boosts)
        ]
    if pins := body.get("pin"):
        fields["pin"] = [
            Pin(**each, origin=origin and f"{origin}pin[{n}]") for n, each in enumerate(pins)
        ]
    if (shares := body.get("new_item_share")) is not None:
        least, most = shares.get("min"), shares.get("max")
        fields["min_new_share"] = least or 0.0
        fields["max_new_share"] = 1.0 if most is None else most
    if origin and (conditions := fields.pop("filter", None)):
        fields["filter"] = Filters({f"{origin}filter": conditions})
    return fields


def combine(first: Fields, stored: Fields) -> Fields:
    """Add up what restricts or promotes items. For any other field, `first` wins."""
    fields = stored | first
    for name in first.keys() & stored.keys() & _ADDITIONS.keys():
        fields[name] = _ADDITIONS[name](first[name], stored[name])
    # Buy again contradicts the limits on a user's own items, so there too `first` wins.
    if stored.get("only_seen"):
        if "only_seen" not in first and (first.get("exclude_seen") or first.get("max_seen") == 0):
            del fields["only_seen"]
    elif first.get("only_seen"):
        fields |= {name: first.get(name) for name in ("exclude_seen", "max_seen") if name in stored}
        return {name: value for name, value in fields.items() if value is not None}
    return fields


def _add_filters(first: Mapping[str, Any], stored: Filters) -> Filters:
    return Filters({**(first if isinstance(first, Filters) else {"filter": first}), **stored})


def _add_pins(first: Sequence[Pin], stored: Sequence[Pin]) -> list[Pin]:
    """An item keeps its first pin. A pin whose position is taken moves to the next free one."""
    pinned, taken = {pin.item_id for pin in first}, {pin.position for pin in first}
    others = [pin for pin in stored if pin.item_id not in pinned]
    displaced = [pin for pin in others if pin.position in taken]
    pins = [*first, *(pin for pin in others if pin.position not in taken)]
    taken.update(pin.position for pin in others)
    for pin in displaced:
        position = pin.position
        while position in taken:
            position += 1
        taken.add(position)
        pins.append(replace(pin, position=position))
    return pins


def _add_caps(first: Mapping[str, int], stored: Mapping[str, int]) -> dict[str, int]:
    return {**stored, **{name: min(most, stored.get(name, most)) for name, most in first.items()}}


def _in_both(first: Sequence[str], stored: Sequence[str]) -> list[str]:
    return list(filter(set(stored).__contains__, first))


def _joined(first: Sequence[Any], stored: Sequence[Any]) -> list[Any]:
    return [*first, *stored]


_ADDITIONS: dict[str, Callable[[Any, Any], Any]] = {
    "filter": _add_filters,
    "candidates": _in_both,
    "exclude": _joined,
    "exclude_bought_days": max,
    "boost": _joined,
    "pin": _add_pins,
    "max_per": _add_caps,
    "max_seen": min,
}
