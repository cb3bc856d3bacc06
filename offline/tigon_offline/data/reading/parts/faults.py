"""Why rows are left out, and when a log has lost too many."""

import polars as pl

from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import PLACES_SHOWN, Findings, count_of
from tigon_offline.data.reading.parts.log_part import LogPart
from tigon_offline.data.reading.roles.names import listing
from tigon_offline.data.reading.typing.identifiers import MAX_ITEM_ID_LENGTH
from tigon_offline.data.rows import COUNT, ROW

BLANK = "blank"
OTHER_TYPE = "another event type"
UNSPLIT = "more cells than the header, or not valid JSON"
LONG_ID = f"item ID of over {MAX_ITEM_ID_LENGTH} characters"
_UNREADABLE = "unreadable time"
_ITEMLESS = "not about an item"
_RECORD = "an item's record, and no event"
CANCELLED = "a cancelled or failed order"
CRAWLER = "a crawler"
EXCLUDED = "an item of --exclude-item"
_FUTURE = "dated in the future"
_HARMLESS = (BLANK, OTHER_TYPE, _ITEMLESS, _RECORD, CANCELLED, CRAWLER, EXCLUDED, _FUTURE)
_FAULT = pl.col("fault")
USABLE = _FAULT.is_null()


def mark_faults(
    part: LogPart, wanted: pl.Expr, latest: int | None, guests: bool, findings: Findings
) -> LogPart:
    """Add a column that makes a row USABLE or not, and record each other under its first fault."""
    user, item, timestamp = map(pl.col, ("user", "item", "timestamp"))
    written = pl.when(timestamp.is_null()).then("time").cast(pl.String).str.strip_chars()
    no_time = timestamp.is_null() & (written.fill_null("") == "")
    faults = {
        UNSPLIT: pl.col("malformed"),
        BLANK: user.is_null() & item.is_null() & no_time,
        OTHER_TYPE: ~wanted,
        _ITEMLESS: pl.col("itemless"),
        _RECORD: pl.col("record"),
        **{reason: pl.col(reason) for reason in part.left_out},
        "no user": user.is_null() & ~pl.col("guest") & (not guests),
        "no item": item.is_null(),
        "no time": no_time,
        _UNREADABLE: timestamp.is_null(),
        _FUTURE: timestamp > pl.lit(latest, pl.Int64),
        LONG_ID: item.str.len_chars() > MAX_ITEM_ID_LENGTH,
        "line break in the user ID": user.str.contains(r"[\r\n]"),
        "line break in the item ID": item.str.contains(r"[\r\n]"),
    }
    numbers = (pl.when(each).then(pl.lit(n, pl.Int8)) for n, each in enumerate(faults.values()))
    part = part.with_rows(part.rows.with_columns(fault=pl.coalesce(numbers)))
    for table, rows in part.each_file():
        for number, count in (
            rows.counts(_FAULT, where=~USABLE)["fault", COUNT].sort("fault").rows()
        ):
            first = rows.head(PLACES_SHOWN, pl.col(ROW), pl.col("time"), where=number == _FAULT)
            if (reason := list(faults)[number]) == _UNREADABLE:
                reason += f", such as {listing([first['time'][0]])}"
            findings.skipped.append(table.skipped(reason, first[ROW], count))
    return part


def check_losses(kept: int, types: int, options: InputOptions, findings: Findings) -> None:
    losses = [entry for entry in findings.skipped if entry.reason not in _HARMLESS]
    lost = sum(entry.count for entry in losses)
    late = [entry for entry in findings.skipped if entry.reason == _FUTURE]
    if sum(entry.count for entry in late) > kept:
        raise InputError(
            f"most of the log is dated in the future ({late[0]}); check --time-format, "
            "--date-order, --time-zone and this machine's clock"
        )
    if not lost and not kept:
        raise InputError(f"the log has no events: {findings.skipped[0]}")
    if lost > options.max_skipped_share * (lost + kept) or not kept:
        worst = max(losses, key=lambda entry: entry.count)
        remedies = ["correct the file"]
        if worst.reason.startswith(_UNREADABLE):
            remedies.append("give --time-format (times must lie in 1970 to 2199)")
        if worst.reason in ("no user", "no item") and types > 1:
            remedies.append("keep only some types with --event-type")
        if worst.reason == "no user":
            remedies.append("name the anonymous IDs with --anonymous-column")
            remedies.append("give --fill-down always if those rows continue the one above")
        last = "raise --max-skipped-share" if kept else "check the columns chosen"
        raise InputError(
            f"{count_of(lost, 'row')} of {lost + kept:,} can't be used, and the limit is "
            f"{options.max_skipped_share:.0%}; {worst}; {', '.join(remedies)}, or {last}"
        )
