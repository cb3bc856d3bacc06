"""Finds what a JSON Schema has lost since a release. Additions pass."""

import math

BOUNDS = {  # with the direction in which each tightens
    **dict.fromkeys(("minimum", "minLength", "minItems", "minProperties"), 1),
    **dict.fromkeys(("maximum", "maxLength", "maxItems", "maxProperties"), -1),
}
# Lifting one of these widens a schema. Adding or changing one narrows it.
RULES = ("pattern", "multipleOf", "format")
# `fixed` is ours: facts that a caller relies on, such as an argument's position.
PROMISES = ("default", "fixed")


def narrowings(old, new, where="", output=False):
    """Yield each loss. The schemas hold no `$ref`. `output` marks what the product returns."""
    output = output or old.get("readOnly", False)
    for key in PROMISES:
        if key in old and (key not in new or new[key] != old[key]):
            yield f"{where}: {key} was {old[key]!r}, is {new.get(key)!r}"
    for form in _forms(old):
        matches = [each for each in _forms(new) if _covers(each, form)]
        if not matches:
            yield f"{where}: no longer {form.get('type', 'of any type')}"
        else:
            yield from min((list(_losses(form, each, where, output)) for each in matches), key=len)
    if output:
        for form in _forms(new):
            if not any(_covers(each, form) for each in _forms(old)):
                yield f"{where}: may now be {form.get('type', 'of any type')}"


def _forms(schema):
    if "anyOf" in schema:
        return [form for each in schema["anyOf"] for form in _forms(each)]
    return [schema | {"enum": [schema["const"]]} if "const" in schema else schema]


def _covers(wide, narrow):
    types = wide.get("type"), narrow.get("type")
    return types[0] in (None, types[1]) or types == ("number", "integer")


def _losses(old, new, where, output):
    if "enum" in new:
        if "enum" in old:
            yield from (
                f"{where}: lost {each!r}" for each in old["enum"] if each not in new["enum"]
            )
        elif not output:
            yield f"{where}: now only {new['enum']}"
    if output:
        loosened = set(old.get("required", ())) - set(new.get("required", ()))
        yield from (f"{where}.{name}: no longer always there" for name in sorted(loosened))
    else:
        yield from _new_demands(old, new, where)
    for name, schema in old.get("properties", {}).items():
        if name in new.get("properties", {}):
            yield from narrowings(schema, new["properties"][name], f"{where}.{name}", output)
        else:
            yield f"{where}.{name}: removed"
    for key in ("items", "additionalProperties"):
        before, after = old.get(key, True), new.get(key, True)
        if after is False and before is not False and not output:
            yield f"{where}: no longer takes {key}"
        elif False not in (before, after) and (before, after) != (True, True):
            before, after = ({} if each is True else each for each in (before, after))
            yield from narrowings(before, after, f"{where}[]", output)


def _new_demands(old, new, where):
    for name in sorted(set(new.get("required", ())) - set(old.get("required", ()))):
        yield f"{where}.{name}: newly required"
    for key, sign in BOUNDS.items():
        if sign * (after := _bound(new, key)) > sign * (before := _bound(old, key)):
            yield f"{where}: {key} was {before}, is {after}"
    for key in RULES:
        if key in new and new[key] != old.get(key):
            yield f"{where}: {key} was {old.get(key)!r}, is {new[key]!r}"


def _bound(schema, key):
    """The last value that is allowed, whether the schema's bound is inclusive or exclusive."""
    inwards = BOUNDS[key] * math.inf
    if (excluded := schema.get(f"exclusive{key.title()}")) is not None:
        return math.nextafter(excluded, inwards)
    return schema.get(key, -inwards)
