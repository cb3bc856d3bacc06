"""Find the lines of orders that were cancelled, failed or were refunded."""

import re
from dataclasses import dataclass

import polars as pl

from tigon_models.cells import TRUE
from tigon_models.kinds import normal_name
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.parts.log_part import LogPart
from tigon_offline.data.reading.roles.log import switched_off
from tigon_offline.data.reading.roles.names import ORDER, STATUS, leaf, plain, words
from tigon_offline.data.rows import Rows

_SUBJECT = (
    "(?:order|payment|financial|transaction|invoice|purchase|sales?|booking|checkout|charge|post"
    "|fulfill?ment|delivery|shipping|shipment|(?:order)?(?:line|item)|lineitem|bestell|zahl(?:ungs)?)"
)
_STATUS_NAME = re.compile(
    rf"(?:current|display)?({_SUBJECT})?(?:status|state|statut|estado|stato)(?:name|label|code|text)?"
)
_FLAG_NAME = re.compile(
    "(?:is|was|order|date)?(?:cancell?ed|cancell?ation|cancel|void(?:ed)?|failed|(refund|return)(?:ed)?)"
    "(?:at|on|date|flag|reason)?"
)
_FAILED = re.compile(
    r"\b(?:cancel\w*|fail\w*|void(?:ed)?|declined?|denied|reject\w*|refused|fraud|expired|error"
    r"|abandoned|aborted|trash|deleted|draft|unavailable|unsuccessful|incomplete|storn\w+"
    r"|abgebrochen|fehlgeschlagen|abgelehnt|annul\w+|anulad\w+|geannuleerd|échouée?|fallid\w"
    r"|отмен\w+)\b|キャンセル|取消"
)
_REFUNDED = re.compile(
    r"\b(?:refund(?:ed)?|return(?:ed)?|chargeback|(?:zurück)?erstattet|rembours\w+|reembols\w+)\b"
)
# "Partially refunded" and "cancellation requested" are sales so far.
_UNDECIDED = re.compile(r"\b(?:partial\w*|partly|teilweise|request\w*|pending|not?|non|reversal)\b")
_ABOUT_REFUND = re.compile(r"\b(?:refund|return|cancellation)\b")
_OF_ORDERS = re.compile(
    r"\b(?:complete\w*|paid|shipped|delivered|processing|fulfilled|confirmed|success\w*|succeeded"
    r"|approved|settled|ok|abgeschlossen)\b"
)
_SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class Statuses:
    names: list[str]  # the columns that decided
    rows: Rows  # with the cells that the marks are made of
    failed: pl.Expr
    cancelled: pl.Expr  # those of the failed that can't be tried again
    refunded: pl.Expr


def read_statuses(part: LogPart, has_orders: bool, options: InputOptions) -> Statuses | None:
    """`has_orders` says that the log is of sales."""
    table, taken = part.table, part.columns.values()
    given, schema = options.status_column, table.frame.collect_schema()
    if switched_off(given, table):
        return None
    if given is not None:
        names = [STATUS.require(table.columns, given, table.name)]
    else:
        free = [n for n in table.columns if n not in taken and not schema[n].is_nested()]
        names = [n for n in free if _match(_STATUS_NAME, n) or _match(_FLAG_NAME, n)]
    if not names:
        return None
    stated = set(map(normal_name, options.failed_statuses))
    cells = {name: pl.col(name).cast(pl.String).str.strip_chars() for name in names}
    rows = part.with_cells(*(each.alias(f"status {name}") for name, each in cells.items()))
    verdicts = {}
    for name in names:
        column = pl.col(alias := f"status {name}")
        if flag := _match(_FLAG_NAME, name):
            if flag[1] and re.search("returndate|returnat|returnon", plain(name)):
                continue  # as likely the end of a rental or a journey
            meaning = "refunded" if flag[1] else "failed"
            verdict = dict.fromkeys(filter(_is_set, rows.distinct(column)), meaning)
        else:
            # A bare `status` may be a listing's or a TV series'.
            named = given or stated or ((m := _match(_STATUS_NAME, name)) and m[1])
            if not (named or has_orders or _mentions_orders(rows, column)):
                continue
            verdict = {v: found for v in rows.distinct(column) if (found := _verdict(v, stated))}
        if verdict:
            if flag is None or "cancel" in plain(name):
                rows = _from_order(rows, alias)
            verdicts[name] = column.replace_strict(verdict, default=None, return_dtype=pl.String)
    if not verdicts:
        return None
    failed, cancelled, refunded = (
        pl.any_horizontal(each.eq_missing(pl.lit(name)) for each in verdicts.values())
        for name in ("failed", "cancelled", "refunded")
    )
    failed |= cancelled
    return Statuses(list(verdicts), rows, failed, cancelled, refunded & ~failed)


def _match(pattern: re.Pattern[str], name: str) -> re.Match[str] | None:
    steps = name.split(".")
    return next(
        filter(None, (pattern.fullmatch(plain(n)) for n in ("".join(steps[-2:]), leaf(name)))), None
    )


def _is_set(cell: str) -> bool:
    """Whether a cell of a column such as `cancelled` or `cancelled_at` says that it happened."""
    is_time = re.match(r"[1-9]\d{3}-\d\d|\d\d?[./ -]\w+[./ -]\d\d|[1-9]\d{9}", cell)
    return cell.lower() in (*TRUE, "1", "1.0") or bool(is_time) or bool(_verdict(cell, set()))


def _verdict(status: str, stated: set[str]) -> str | None:
    if normal_name(status) in stated:
        return "failed"
    text = " ".join(words(status))
    if _UNDECIDED.search(text):
        return None
    if _FAILED.search(text):
        if _ABOUT_REFUND.search(text) and " " in text:
            return None
        return "cancelled" if re.search("cancel|storn|annul", text) else "failed"
    return "refunded" if _REFUNDED.search(text) else None


def _mentions_orders(rows: Rows, column: pl.Expr) -> bool:
    values = rows.head(_SAMPLE_ROWS, column, where=column.is_not_null()).to_series().unique()
    return any(_OF_ORDERS.search(" ".join(words(value))) for value in values)


def _from_order(rows: Rows, name: str) -> Rows:
    """Some exports give an order's status on its first line alone."""
    status, order = pl.col(name).replace("", None), pl.col(ORDER.meaning)
    if ORDER.meaning not in rows or not rows.any(status.is_null() & order.is_not_null()):
        return rows
    filled = status.fill_null(pl.when(order.is_not_null()).then(status.first().over(order, "type")))
    return rows.over(ORDER.meaning, lambda lines: lines.select(filled), name, "type")
