"""The flags that say how to read a log and a catalogue, shared by every command that does."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

_PANEL = "Reading the input"

# The field of InputOptions that each flag sets: its flag, its type, its placeholder and its help.
_FLAGS: dict[str, tuple[str, Any, str, str]] = {
    "user_column": ("--user-column", str, "NAME", "The log's column of user IDs."),
    "anonymous_column": ("--anonymous-column", str, "NAME", "The log's anonymous IDs, or none."),
    "item_column": ("--item-column", str, "NAME", "The log's column of item IDs."),
    "time_column": ("--time-column", str, "NAME", "The log's column of times."),
    "event_type_column": ("--event-type-column", str, "NAME", "The log's event types, or none."),
    "quantity_column": ("--quantity-column", str, "NAME", "The log's quantities, or none."),
    "value_column": ("--value-column", str, "NAME", "The log's line totals, or none."),
    "order_column": ("--order-column", str, "NAME", "The log's order IDs, or none."),
    "rating_column": ("--rating-column", str, "NAME", "The log's ratings, or none."),
    "rating_scale": ("--rating-scale", list[str], "LOW,HIGH", "The ratings' scale, such as 1,10."),
    "ratings": ("--ratings/--no-ratings", bool, "", "Whether a low rating is a dislike."),
    "event_kinds": ("--event-kind", list[str], "TYPE=KIND,…", "What a type means, as in pv=view."),
    "status_column": ("--status-column", str, "NAME", "The log's order statuses, or none."),
    "failed_statuses": ("--failed-status", list[str], "STATUS,…", "More that mean no sale."),
    "user_agent_column": ("--user-agent-column", str, "NAME", "The log's user agents, or none."),
    "item_separator": ("--item-separator", str, "MARK", "Between a cell's items, or none."),
    "excluded_items": ("--exclude-item", list[str], "ID,…", "Items to leave out, such as fees."),
    "context_columns": ("--context-column", list[str], "NAME,…", "The events' context, or none."),
    "ties": ("--ties", str, "KIND", "basket or sequence, for a user's events at one time."),
    "event_types": ("--event-type", list[str], "TYPE,…", "Keep only events of these types."),
    "header": ("--header", list[str], "NAME,…", "Column names for a log with no header row."),
    "fill_down": ("--fill-down", str, "WHEN", "always or never, for rows that continue another."),
    "item_fields": ("--item-fields", list[str], "NAME,…", "The log's item attributes, or none."),
    "date_order": ("--date-order", str, "ORDER", "day-first or month-first, for 01/02/2026."),
    "time_format": ("--time-format", str, "FORMAT", "s, ms, us, ns, excel, or a strftime layout."),
    "time_zone": ("--time-zone", str, "ZONE", "The zone of times that name none. Default: UTC."),
    "catalogue_id_column": ("--catalogue-id-column", str, "NAME", "The catalogue's ID column."),
    "catalogue_header": ("--catalogue-header", list[str], "NAME,…", "As --header, for items."),
    "product_column": ("--product-column", str, "NAME", "Names a variant's product, or none."),
    "group_column": ("--group-column", str, "NAME", "What variants share, or none."),
    "property_columns": ("--property-columns", list[str], "NAME,VALUE", "For a row a property."),
    "repeated_ids": ("--repeated-ids", str, "RULE", "last, complete or amend, for an ID's rows."),
    "embedding_column": ("--embedding-column", str, "NAME", "The catalogue's column of vectors."),
    "text_columns": ("--text-column", list[str], "NAME,…", "The columns that make an item's text."),
    "field_columns": ("--field-column", list[str], "NAME,…", "The categorical columns."),
    "ignore_columns": ("--ignore-column", list[str], "NAME,…", "Catalogue columns to leave out."),
    "decimal": ("--decimal", str, "MARK", "point or comma, for numbers such as 1,234."),
    "cell_types": ("--cell-types", str, "RULE", "guess or keep, for text such as 1, no or a|b."),
    "list_separator": ("--list-separator", str, "MARK", "Between categories or tags, or none."),
    "path_separator": ("--path-separator", str, "MARK", ">, / or none, in category paths."),
    "encoding": ("--encoding", str, "NAME", "For text not in UTF-8, UTF-16 or Windows-1252."),
    "separator": ("--separator", str, "TEXT", "What separates cells, such as ::, tab or space."),
    "quote_escape": ("--quote-escape", str, "KIND", "doubled or backslash, for quotes in cells."),
    "events_sheet": ("--events-sheet", str, "NAME", "The workbook sheet that holds the log."),
    "items_sheet": ("--items-sheet", str, "NAME", "The workbook sheet that holds the catalogue."),
    "missing_ids": ("--missing-id", list[str], "ID,…", "More IDs that mean there is none."),
    "real_ids": ("--real-id", list[str], "ID,…", "IDs that only look like placeholders."),
    "max_skipped_share": (
        "--max-skipped-share",
        float,
        "SHARE",
        "Stop if a larger share of the rows is unusable. Default: 0.2.",
    ),
    "max_file_bytes": ("--max-file-bytes", int, "N", "The largest file. Default: 64 GiB."),
    "max_unpacked_bytes": (
        "--max-unpacked-bytes",
        int,
        "N",
        "The most that a file unpacks to. Default: 200 times its size, from 256 MiB to 16 GiB.",
    ),
    "max_line_bytes": ("--max-line-bytes", int, "N", "The longest line. Default: 64 MiB."),
    "max_nesting": ("--max-nesting", int, "N", "The deepest lists and objects. Default: 32."),
    "max_columns": ("--max-columns", int, "N", "The most columns. Default: 20,000."),
}


def with_input_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a Typer command, which gets those that were given as `input_settings`."""

    @functools.wraps(command)
    def with_flags(*args: Any, **kwargs: Any) -> None:
        settings = {name: kwargs.pop(name, None) for name in _FLAGS}
        given = {name: _split(value) for name, value in settings.items() if value not in (None, [])}
        command(*args, input_settings=given, **kwargs)

    signature = inspect.signature(command, eval_str=True)
    parameters = [p for p in signature.parameters.values() if p.name != "input_settings"]
    for name, (flag, kind, placeholder, text) in _FLAGS.items():
        option = typer.Option(flag, metavar=placeholder, help=text, rich_help_panel=_PANEL)
        annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )
        )
    with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_flags


def _split(value: object) -> object:
    """Let a repeatable flag also take several values separated by commas."""
    if not isinstance(value, list):
        return value
    return [member.strip() for text in value for member in text.split(",") if member.strip()]
