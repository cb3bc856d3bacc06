"""The columns that say where an event came from: IDs of events and of lists, and the context."""

from collections.abc import Callable, Iterator

import orjson
import polars as pl

from tigon_models.context import MAX_CONTEXT_FIELDS, MAX_CONTEXT_LENGTH
from tigon_models.errors import InputError
from tigon_offline.config.input import NO_COLUMN, InputOptions
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.opening.table import Table
from tigon_offline.data.reading.parts.log_part import LogPart
from tigon_offline.data.reading.roles.catalogue import given_columns
from tigon_offline.data.reading.roles.names import leaf, named
from tigon_offline.data.reading.typing.details import with_ids
from tigon_offline.data.reading.typing.identifiers import id_text
from tigon_offline.data.rows import ROW, Rows

_CONTEXT = "context"
_TEXT, _CUT = "\0text", "\0cut"


def with_carried_ids(part: LogPart, options: InputOptions, findings: Findings) -> Rows:
    """Add the `recommendation_id` and the `event_id` as text, if the files have them."""
    table = part.table
    schema = table.frame.collect_schema()
    free = [
        n for n in table.columns if n not in part.columns.values() and not schema[n].is_nested()
    ]
    ids = {
        role: found[0] for role in ("recommendation_id", "event_id") if (found := named(free, role))
    }
    if not ids:
        return part.rows
    rows = part.with_cells(*(id_text(n, schema[n], table.name).alias(r) for r, n in ids.items()))
    for role in ids:
        rows = with_ids(rows, role, options)
    if "event_id" in ids and not part.is_export and not _identifies(rows):
        decision = f"{ids['event_id']!r} recurs among users or times, so it is no event's own ID"
        findings.notes.append(f"{table.name}: {decision}")
        return rows.drop("event_id")
    return rows


def with_context(part: LogPart, options: InputOptions, findings: Findings) -> Rows:
    """Add the `context` as JSON, if the files have one."""
    if not (texts := _context_texts(part.table, options)):
        return part.rows
    cells = part.with_cells(*texts).only(*(each.meta.output_name() for each in texts))
    return part.rows.beside(_contexts(cells, part.place, findings))


def context_cells(
    table: Table, height: int, options: InputOptions, findings: Findings
) -> pl.Series:
    """Return each row's context as JSON, or null."""
    if not (texts := _context_texts(table, options)):
        return pl.Series(dtype=pl.String).extend_constant(None, height)
    return pl.concat(_contexts(Rows.held(table.collect(*texts)), table.place, findings))[_CONTEXT]


def _context_texts(table: Table, options: InputOptions) -> list[pl.Expr]:
    schema, fields = table.frame.collect_schema(), context_columns(table, options)
    return [id_text(name, schema[name], table.name).alias(field) for field, name in fields.items()]


def context_columns(table: Table, options: InputOptions) -> dict[str, str]:
    """Return the columns by the context's field. The field `context` holds a JSON object."""
    if options.context_columns == (NO_COLUMN,):
        return {}
    names = given_columns(table.columns, options.context_columns, "--context-column", "log")
    if len(names) > MAX_CONTEXT_FIELDS:
        raise InputError(f"--context-column: at most {MAX_CONTEXT_FIELDS} columns")
    # Only where the file has Tigon's own names: a tracker's `context` holds IP addresses.
    if not names and {"user_id", "item_id", "timestamp"} <= set(table.columns):
        schema = table.frame.collect_schema()
        own = [n for n in table.columns if n.partition(".")[0] == _CONTEXT]
        names = () if any(schema[n].is_nested() or n.count(".") > 1 for n in own) else tuple(own)
    leaves = list(map(leaf, names))
    return dict(zip(leaves if len(set(leaves)) == len(names) else names, names, strict=True))


def _identifies(rows: Rows) -> bool:
    """An `event_id` may as well be a concert's, or the code of a type."""
    ids, own, distinct = 0, 0, 0
    named = rows.only("time", "user", "event_id").filter(pl.col("event_id").is_not_null())
    for group in named.grouped(pl.col("event_id")):
        ids += group["event_id"].n_unique()
        own += group.n_unique(["user", "event_id"])
        distinct += group.n_unique()
    return own >= 0.99 * distinct and ids > own / 2


def _contexts(
    cells: Rows, place: Callable[[int], str], findings: Findings
) -> Iterator[pl.DataFrame]:
    rows = Rows.of(map(_block_contexts, cells.blocks()), cells.scratch)
    if count := rows.count(pl.col(_CUT)):
        first = place(rows.head(1, pl.col(ROW), where=pl.col(_CUT)).item())
        findings.warnings.append(
            f"{first}: left out context of {count_of(count, 'row')}, "
            f"since it may have only {MAX_CONTEXT_FIELDS} fields of up to "
            f"{MAX_CONTEXT_LENGTH} characters; choose with --context-column"
        )
    return rows.select(pl.col(_TEXT).alias(_CONTEXT))


def _block_contexts(cells: pl.DataFrame) -> pl.DataFrame:
    distinct = cells.unique()
    contexts = [_context(row) for row in distinct.iter_rows(named=True)]
    fitting = [None if each is None else _fitting(each) for each in contexts]
    spelled = [
        orjson.dumps(f, option=orjson.OPT_SORT_KEYS).decode() if f else None for f in fitting
    ]
    cut = [each is None or kept != each for each, kept in zip(contexts, fitting, strict=True)]
    distinct = distinct.hstack(
        [pl.Series(_TEXT, spelled, pl.String), pl.Series(_CUT, cut, pl.Boolean)]
    )
    rows = cells.join(distinct, cells.columns, "left", nulls_equal=True, maintain_order="left")
    return rows[_TEXT, _CUT]


def _context(row: dict[str, str | None]) -> dict[str, object] | None:
    """Return None for broken JSON."""
    fields: dict[str, object] = {name: cell.strip() for name, cell in row.items() if cell}
    if str(packed := fields.get(_CONTEXT, "")).startswith(("{", "[]")):
        del fields[_CONTEXT]
        try:
            fields = (orjson.loads(str(packed)) or {}) | fields
        except orjson.JSONDecodeError:
            return None
    return {n: str(v) if type(v) is int else v for n, v in fields.items() if v not in (None, "")}


def _fitting(fields: dict[str, object]) -> dict[str, object]:
    short = [
        (name, value)
        for name, value in fields.items()
        if isinstance(value, str) and name and max(len(name), len(value)) <= MAX_CONTEXT_LENGTH
    ]
    return dict(short[:MAX_CONTEXT_FIELDS])
