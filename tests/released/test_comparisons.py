"""The comparisons that guard a release can fail, and let additions pass."""

from typing import Annotated, Literal

import pytest
import typer
from pydantic import Field, create_model

from tests.released import surfaces
from tests.released.answers import ANYTHING, differences, promised
from tests.released.narrowing import narrowings
from tests.released.release import releases

FIELDS = {
    "k": (int, Field(10, ge=1, le=100)),
    "mode": (Literal["a", "b"] | None, None),
    "ids": (list[Annotated[str, Field(max_length=8)]], ...),
    "share": (float, Field(0.5, gt=0)),
}


def schema(**changes):
    fields = {name: each for name, each in (FIELDS | changes).items() if each}
    found = create_model("Outer", body=(create_model("Body", **fields), ...)).model_json_schema()
    return surfaces.inlined(found, found)


def test_there_is_a_release_with_models_to_compare():
    assert releases()
    assert all(each.rankings(model, "edited") for each in releases() for model in each.models())


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"k": None}, "k: removed"),
        ({"k": (int, Field(20, ge=1, le=100))}, "default was 10"),
        ({"k": (int, Field(10, ge=2, le=100))}, "minimum was 1"),
        ({"k": (int, Field(10, gt=1, le=100))}, "minimum was 1"),
        ({"k": (int, Field(10, ge=1, le=99))}, "maximum was 100"),
        ({"k": (int, Field(ge=1, le=100))}, "k: newly required"),
        ({"user": (str, ...)}, "user: newly required"),
        ({"mode": (Literal["a"] | None, None)}, "lost 'b'"),
        ({"mode": (Literal["a", "b"], None)}, "no longer null"),
        ({"ids": (list[Annotated[str, Field(max_length=7)]], ...)}, "maxLength"),
        ({"ids": (list[Literal["a"]], ...)}, "now only"),
        ({"share": (float, Field(0.5, gt=0, le=1))}, "maximum was inf"),
        ({"share": (int, Field(0.5, gt=0))}, "no longer number"),
    ],
)
def test_a_narrowed_field_is_found(change, complaint):
    assert complaint in "\n".join(narrowings(schema(), schema(**change)))


def test_added_and_widened_fields_pass():
    wider = schema(
        k=(float | None, Field(10, gt=0)),
        mode=(Literal["a", "b", "c"] | None, None),
        ids=(list[str], []),
        share=(float, Field(0.5, ge=0)),
        user=(str, ""),
    )
    assert not list(narrowings(schema(), wider))


def test_an_answer_may_gain_a_field_but_not_become_less_certain():
    def complaints(**changes):
        return "\n".join(narrowings(schema(), schema(**changes), output=True))

    assert not complaints(user=(str, ...))
    assert "no longer always there" in complaints(ids=(list[str], []))
    assert "may now be null" in complaints(k=(int | None, 10))


def test_a_lost_route_or_answer_field_is_found():
    spec = releases()[0].document("surfaces/openapi")
    before = surfaces.routes(spec)
    del spec["paths"]["/similar"]
    del spec["components"]["schemas"]["RankedItem"]["properties"]["score"]
    found = "\n".join(narrowings(before, surfaces.routes(spec)))
    assert "post /similar: removed" in found
    assert "items[].score: removed" in found


@pytest.mark.parametrize(
    ("function", "passes"),
    [
        (lambda a, b=1, d=0, *, c=2, e=3, **more: None, True),
        (lambda a, b=1, c=2, **more: None, True),
        (lambda a, b=1, **more: None, False),
        (lambda a, b=1, *, c=2: None, False),
        (lambda a, *, b=1, c=2, **more: None, False),
        (lambda a, d=0, b=1, *, c=2, **more: None, False),
        (lambda a, b=2, *, c=2, **more: None, False),
        (lambda a, b=1, *, c=2, e, **more: None, False),
    ],
)
def test_a_signature_may_only_grow(function, passes):
    before = surfaces.signature(lambda a, b=1, *, c=2, **more: None)
    assert passes != any(narrowings(before, surfaces.signature(function)))


def test_a_command_may_only_gain_flags():
    def before(name: str, size: int = 1, force: bool = False): ...
    def wider(path: str, size: int = 1, force: bool = False, more: str = ""): ...
    def narrower(name: str, out: str, size: Annotated[int, typer.Option(min=1)] = 2): ...

    def flags(function):
        app = typer.Typer(add_completion=False)
        app.command()(function)
        return surfaces.commands(typer.main.get_command(app))

    assert not list(narrowings(flags(before), flags(wider)))
    assert set(narrowings(flags(before), flags(narrower))) == {
        ".argument 2: newly required",
        ".--size: default was 1, is 2",
        ".--size: minimum was -inf, is 1",
        ".--force: removed",
        ".--no-force: removed",
    }


FIRST = {"item_id": "a", "score": 2.0, "source": "dense", "attributes": {"price": 1}}
SECOND = {"item_id": "b", "score": 1.0, "source": "new", "note": ANYTHING}


@pytest.mark.parametrize(
    ("items", "passes"),
    [
        ([FIRST | {"score": 2.00001, "reason": "added"}, SECOND | {"note": "reworded"}], True),
        ([SECOND, FIRST], False),
        ([FIRST], False),
        ([FIRST, SECOND, SECOND], False),
        ([FIRST | {"score": 2.001}, SECOND], False),
        ([FIRST | {"score": float("nan")}, SECOND], False),
        ([FIRST | {"source": "generated"}, SECOND], False),
        ([FIRST | {"attributes": {"price": 1, "sale": True}}, SECOND], False),
        ([FIRST, {"item_id": "b", "score": 1.0, "source": "new"}], False),
    ],
)
def test_a_changed_value_is_found(items, passes):
    assert passes != any(differences([FIRST, SECOND], items))


@pytest.mark.parametrize(
    ("request_fields", "item_ids", "passes"),
    [
        ({"k": 2}, "ca", True),
        ({"k": 2}, "aa", False),
        ({"k": 2, "exclude": ["c"]}, "ca", False),
        ({"k": 2, "candidates": ["a", "b", "d"]}, "ca", False),
        ({"k": 3}, "ba", True),
        ({"k": 3}, "ca", False),
    ],
)
def test_a_list_may_change_only_within_its_rules(request_fields, item_ids, passes):
    def listing(item_ids):
        answer = {"model_version": "1", "unknown_items": [], "fallback": False}
        items = [{"item_id": each} for each in item_ids]
        return promised(request_fields, {"answer": answer | {"items": items}})

    assert passes != any(differences(listing("ab"), listing(item_ids)))


def test_only_what_the_manual_showed_is_held():
    recommender = releases()[0].shown("python_names")["properties"]["Recommender"]["properties"]
    assert "version" in recommender["load"]["properties"]
    assert "feed" not in recommender
    service = releases()[0].shown("settings")["properties"]["service"]["properties"]
    assert "max_body_bytes" in service
