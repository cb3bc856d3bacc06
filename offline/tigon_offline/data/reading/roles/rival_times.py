"""Notice when the column that is named like the time only says when a row was entered."""

import re

import polars as pl

from tigon_models.errors import InputError
from tigon_offline.data.reading.opening.table import Table, is_usable_name
from tigon_offline.data.reading.roles.names import TIME, leaf, plain, words

_VAGUE = re.compile("timestamp|ts|date|time|datetime|day|(?:date)?(?:created|added)(?:at|on|date)?")
_TIME_WORD = re.compile(r"\w*(?:date|time|timestamp|tstamp)|ts|dt|at|on|when|day|watched|viewed")
_NO_EVENTS = re.compile(
    "ship|deliver|updat|modif|birth|releas|expir|publish|due|sent|receiv|refund|return|cancel"
    "|fulfil|launch|ingest|load|export|sync|server|process"
)
_LIKE_DATE = (
    r"^\s*(?:\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d|\d\d?/\d\d?/\d\d\b"
    r"|(?:\d\d? \pL{3,9}|\pL{3,9} \d\d?),? \d{4})"
)
_LIKE_TIME = rf"{_LIKE_DATE}|^\d{{8,19}}(?:\.\d+)?$"
_FIRST_ROWS, _SAMPLE_ROWS = 100, 50_000


def check_rival_times(table: Table, user: str, item: str, time: str) -> None:
    """Refuse a time that stays the same for a user or an item while another column's moves."""
    if time not in table.columns or not _VAGUE.fullmatch(plain(leaf(time))):
        return
    schema = table.frame.collect_schema()
    rivals = [
        name
        for name in table.columns
        if name not in (user, item, time)
        and (schema[name] == pl.String or schema[name].is_numeric() or schema[name].is_temporal())
        and is_usable_name(name)
        and not _NO_EVENTS.search(plain(name))
    ]
    if rivals:
        first = table.frame.head(_FIRST_ROWS).select(pl.col(rivals).cast(pl.String)).collect()
        rivals = [
            column.name
            for column in first
            if column.str.contains(_LIKE_DATE).any()
            or any(map(_TIME_WORD.fullmatch, words(column.name)))  # Unix times look like IDs
        ]
    if not rivals:
        return
    chosen = pl.col(user, item, time, *rivals).cast(pl.String)
    sample = table.frame.head(_SAMPLE_ROWS).select(chosen).collect().drop_nulls([user, item, time])
    for rival in rivals:
        rows = sample.filter(pl.col(rival).str.contains(_LIKE_TIME))
        refines = rows.select(pl.col(rival).str.starts_with(pl.col(time)).all()).item()
        if len(rows) <= len(sample) / 2 or refines:
            continue
        items, of_items = rows[item].n_unique(), rows.n_unique([item, rival])
        if of_items == items < len(rows):  # it describes the item
            continue
        is_entry = rows.n_unique([user, time]) <= 0.6 * rows.n_unique([user, rival])
        is_items = rows.n_unique([item, time]) == items <= 0.6 * of_items
        if is_entry or is_items:
            raise InputError(
                f"{table.name}: {time!r} and {rival!r} could each be the time column, since "
                f"{time!r} hardly varies among {'a user' if is_entry else 'an item'}'s rows; "
                f"choose with {TIME.flag}"
            )
