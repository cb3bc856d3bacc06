"""Find the lines of orders that were cancelled, failed or were refunded."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from tigon_models.cells import TRUE
from tigon_models.kinds import normal_name
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.opening.table import Table
from tigon_offline.data.reading.roles.log import switched_off
from tigon_offline.data.reading.roles.names import STATUS, leaf, plain, words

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
    failed: pl.Series  # [rows]
    cancelled: pl.Series  # [rows]; those of the failed that can't be tried again
    refunded: pl.Series  # [rows]


def read_statuses(
    table: Table,
    taken: list[str],
    lines: Callable[[], pl.DataFrame],
    has_orders: bool,
    options: InputOptions,
) -> Statuses | None:
    """`lines` gives each row's `order` and `type`. `has_orders` says that the log is of sales."""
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
    verdicts = []
    for column in table.collect(*(pl.col(n).cast(pl.String).str.strip_chars() for n in names)):
        values = column.drop_nulls().unique().to_list()
        if flag := _match(_FLAG_NAME, column.name):
            verdict = {v: "refunded" if flag[1] else "failed" for v in values if _is_set(v)}
            if flag[1] and re.search("returndate|returnat|returnon", plain(column.name)):
                continue  # as likely the end of a rental or a journey
        else:
            verdict = {v: found for v in values if (found := _verdict(v, stated))}
            # A bare `status` may be a listing's or a TV series'.
            named = given or stated or ((m := _match(_STATUS_NAME, column.name)) and m[1])
            if not (named or has_orders or _mentions_orders(column)):
                continue
        if verdict:
            column = _from_order(column.replace("", None), lines())
            verdicts.append(column.replace_strict(verdict, default=None, return_dtype=pl.String))
    if not verdicts:
        return None
    failed, cancelled, refunded = pl.DataFrame(verdicts).select(
        pl.any_horizontal(pl.all().eq_missing(name)).alias(name)
        for name in ("failed", "cancelled", "refunded")
    )
    failed |= cancelled
    return Statuses([column.name for column in verdicts], failed, cancelled, refunded & ~failed)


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


def _mentions_orders(column: pl.Series) -> bool:
    values = column.drop_nulls().head(_SAMPLE_ROWS).unique()
    return any(_OF_ORDERS.search(" ".join(words(value))) for value in values)


def _from_order(column: pl.Series, lines: pl.DataFrame) -> pl.Series:
    """Some exports give an order's status on its first line alone."""
    if not column.has_nulls() or not lines["order"].count():
        return column
    status = pl.col("status")
    first = pl.when(pl.col("order").is_not_null()).then(status.first().over("order", "type"))
    is_shared = _match(_FLAG_NAME, column.name) is None or "cancel" in plain(column.name)
    filled = status.fill_null(first) if is_shared else status
    return lines.with_columns(status=column).select(filled.alias(column.name)).to_series()
