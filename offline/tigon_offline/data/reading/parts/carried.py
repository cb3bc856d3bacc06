"""The columns that say where an event came from: IDs of events and of lists, and the context."""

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
from tigon_offline.data.reading.typing.details import read_ids
from tigon_offline.data.reading.typing.identifiers import id_text

_CONTEXT = "context"
_TEXT, _CUT = "\0text", "\0cut"


def carried_columns(part: LogPart, options: InputOptions, findings: Findings) -> pl.DataFrame:
    """Return each row's `recommendation_id`, `event_id` and `context`, as text."""
    table = part.table
    schema = table.frame.collect_schema()
    free = [
        n for n in table.columns if n not in part.columns.values() and not schema[n].is_nested()
    ]
    ids = {
        role: found[0] for role in ("recommendation_id", "event_id") if (found := named(free, role))
    }
    cells = table.collect(*(id_text(n, schema[n], table.name).alias(n) for n in ids.values()))
    columns = {role: read_ids(cells[name], table, options) for role, name in ids.items()}
    if "event_id" in ids and not part.is_export and not _identifies(columns["event_id"], part):
        decision = f"{ids['event_id']!r} recurs among users or times, so it is no event's own ID"
        findings.notes.append(f"{table.name}: {decision}")
        del columns["event_id"]
    columns[_CONTEXT] = context_cells(table, part.rest.height, options, findings)
    blank = pl.Series(dtype=pl.String).extend_constant(None, part.rest.height)
    return pl.DataFrame(dict.fromkeys(("recommendation_id", "event_id", _CONTEXT), blank) | columns)


def context_cells(
    table: Table, height: int, options: InputOptions, findings: Findings
) -> pl.Series:
    """Return each row's context as JSON, or null."""
    if not (fields := context_columns(table, options)):
        return pl.Series(dtype=pl.String).extend_constant(None, height)
    schema = table.frame.collect_schema()
    texts = (id_text(name, schema[name], table.name).alias(field) for field, name in fields.items())
    return _contexts(table.collect(*texts), table, findings)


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


def _identifies(ids: pl.Series, part: LogPart) -> bool:
    """An `event_id` may as well be a concert's, or the code of a type."""
    rows = part.rest.select("time", user=pl.Series(part.users.codes), id=ids).drop_nulls("id")
    own = rows.n_unique(["user", "id"])
    return own >= 0.99 * rows.n_unique() and rows["id"].n_unique() > own / 2


def _contexts(cells: pl.DataFrame, table: Table, findings: Findings) -> pl.Series:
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
    if count := int(rows[_CUT].sum()):
        place = table.place(rows[_CUT].arg_true()[0])
        findings.warnings.append(
            f"{place}: left out context of {count_of(count, 'row')}, "
            f"since it may have only {MAX_CONTEXT_FIELDS} fields of up to "
            f"{MAX_CONTEXT_LENGTH} characters; choose with --context-column"
        )
    return rows[_TEXT]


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
