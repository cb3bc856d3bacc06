"""`tigon inspect`: show how a log and a catalogue were understood."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from tigon.cli.input_options import with_input_options

if TYPE_CHECKING:
    from tigon_offline.data.reading.report import ReadingReport

_BAR_WIDTH = 30
_COUNTS = {
    "visits": "Visits",
    "baskets": "Baskets (visits of several events)",
    "largest_visit": "Events of the largest visit",
    "users_with_one_event": "Users with one event",
    "longest_history": "Events of the busiest user",
    "repeated_events": "Repeats within a second (kept)",
    "items_without_events": "Items without events",
    "items_without_catalogue_row": "Items without a catalogue row",
}


@with_input_options
def inspect(
    events: Annotated[list[str], typer.Argument(help="The log: files, folders or globs.")],
    items: Annotated[
        list[str] | None, typer.Option(help="The catalogue. Repeat it for several; later ones win.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    *,
    input_settings: dict[str, object],
) -> None:
    """Show how the files were understood, without training."""
    from tigon_offline.config.input import InputOptions
    from tigon_offline.data.reading.load import read_dataset

    _, report = read_dataset(events, items, InputOptions.from_settings(input_settings))
    if as_json:
        typer.echo(json.dumps(report.describe(), indent=2))
    else:
        _print_tables(report)


def _print_tables(report: "ReadingReport") -> None:
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table

    from tigon_models.kinds import normal_name
    from tigon_offline.data.reading.meaning.event_types import MAX_TYPES
    from tigon_offline.data.reading.roles.names import FLAGS

    console = Console(markup=False, highlight=False, emoji=False)

    def section(title: str, rows: Sequence[tuple[str, ...]], *, numbers: bool = False) -> None:
        if not rows:
            return
        table = Table.grid(padding=(0, 2))
        for position in range(len(rows[0])):
            right = numbers and position in (1, 2)
            table.add_column(justify="right" if right else "left", overflow="fold")
        for row in rows:
            table.add_row(*row)
        console.print(f"\n{title}", style="bold")
        console.print(Padding(table, (0, 0, 0, 2), expand=False))

    def remarks(title: str, lines: list[str]) -> None:
        if lines:
            console.print(f"\n{title}", style="bold")
            console.print("\n".join(f"  {line}" for line in lines), soft_wrap=True)

    facts = report.describe()
    console.print(report.headline(), style="bold", soft_wrap=True)
    remarks("Read as", facts["notes"])
    remarks("Decisions, and the options that override them", facts["decisions"])
    section("Columns", [(role, name, FLAGS[role]) for role, name in facts["columns"].items()])
    uses = {"text": facts["text_columns"], "field": facts["field_columns"]}
    if facts["embedding_width"]:
        del uses["text"]  # the given vectors stand in for it
    section(
        "Attributes",
        [
            (name, kind, ", ".join([*(use for use in uses if name in uses[use]), "filter"]))
            for name, kind in facts["attributes"].items()
        ],
    )
    section("Counts", [(label, f"{facts[key]:,}") for key, label in _COUNTS.items()], numbers=True)
    kinds = [(label, f"{count:,}") for label, count in facts["events_by_kind"].items()]
    section("Events of each kind", kinds, numbers=True)
    labels = {normal_name(name): label for name, label in facts["event_kinds"].items()}
    types = [
        (name, f"{count:,}", labels.get(normal_name(name), "left out"))
        for name, count in facts["event_types"].items()
        if name
    ]
    section("Event types, and their kinds", types[:MAX_TYPES], numbers=True)
    total = max(sum(facts["gaps"].values()), 1)
    section(
        "Gaps between a user's events",
        [
            (name, f"{count:,}", f"{count / total:.0%}", "#" * round(_BAR_WIDTH * count / total))
            for name, count in facts["gaps"].items()
        ],
        numbers=True,
    )
    remarks("Skipped", [str(entry) for entry in report.findings.skipped] or ["nothing"])
    remarks("Warnings", [*facts["warnings"], *filter(None, [facts["shortfall"]])])
