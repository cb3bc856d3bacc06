import json

import pytest
import typer
from typer.testing import CliRunner

from tigon.cli.inspect import inspect
from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions

T = 1705311000
GAPS = [0, 3_599, 3_600, 86_400, 7 * 86_400, 30 * 86_400]


@pytest.fixture
def run(write):
    times = [T + sum(GAPS[:n]) for n in range(len(GAPS) + 1)]
    rows = [f"u,i{n % 2},{time},buy" for n, time in enumerate(times)]
    events = write("\n".join(["who,item,time,type", *rows, f",i0,{T},buy", f"v,i0,{T},view"]))
    items = write("item_id,title,price\ni0,[b]Pen,2\ni1,Ink,3\ni2,Pad,4\n", "items.csv")
    app = typer.Typer()
    app.command()(inspect)
    arguments = [str(events), "--items", str(items), "--user-column", "who"]
    return lambda *more: CliRunner().invoke(app, [*arguments, *more], catch_exceptions=False).stdout


def test_json(run):
    facts = json.loads(run("--json", "--event-type", "buy,cart", "--text-column", "price"))
    assert (facts["users"], facts["items"], facts["events"]) == (1, 3, 7)
    assert (facts["first_timestamp"], facts["last_timestamp"]) == (T, T + sum(GAPS))
    assert list(facts["gaps"].values()) == [1] * 6
    assert facts["items_without_events"] == 1
    assert facts["text_columns"] == ["price"]
    assert [(entry["reason"], entry["lines"]) for entry in facts["skipped"]] == [
        ("another event type", [10]),
        ("no user", [9]),
    ]


def test_tables(run):
    shown = " ".join(run().split())
    for text in ["8 events, 2 users, 3 items", "user who", "price number", "line 9", "too little"]:
        assert text in shown


@pytest.mark.parametrize(
    "flag", ["--date-order", "--time-format", "--time-zone", "--encoding", "--decimal"]
)
def test_a_bad_setting_names_its_flag(run, flag):
    with pytest.raises(InputError, match=f"^{flag}: "):
        run(flag, "sideways")


def test_every_option_has_a_flag():
    app = typer.Typer()
    app.command()(inspect)
    assert set(InputOptions.model_fields) <= {p.name for p in typer.main.get_command(app).params}
