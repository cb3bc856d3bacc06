"""Why rows are left out, and when a log has lost too many."""

import numpy as np
import polars as pl

from tigon_models.arrays import Mask
from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.parts.log_part import LogPart
from tigon_offline.data.reading.roles.names import listing
from tigon_offline.data.reading.typing.identifiers import MAX_ITEM_ID_LENGTH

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


def usable_rows(
    part: LogPart, times: pl.Series, wanted: Mask, late: Mask, guests: bool, findings: Findings
) -> Mask:
    """Mark the rows to keep, and record each of the others under its first fault."""
    users, items, written = part.users, part.items, part.rest["time"]
    no_user, no_item = users.where(users.ids.is_null()), items.where(items.ids.is_null())
    untimed = times.is_null().to_numpy()
    no_time = untimed.copy()
    no_time[untimed] = (
        written.filter(untimed).cast(pl.String).str.strip_chars().fill_null("") == ""
    ).to_numpy()
    faults = {
        UNSPLIT: part.rest["malformed"].to_numpy(),
        BLANK: no_user & no_item & no_time,
        OTHER_TYPE: ~wanted,
        _ITEMLESS: part.itemless,
        _RECORD: part.records,
        **part.left_out,
        "no user": no_user & ~part.guests,
        "no item": no_item,
        "no time": no_time,
        _UNREADABLE: untimed,
        _FUTURE: late,
    }
    if guests:
        del faults["no user"]
    for reason, coded, faulty in (
        (LONG_ID, items, items.ids.str.len_chars() > MAX_ITEM_ID_LENGTH),
        ("line break in the user ID", users, users.ids.str.contains(r"[\r\n]")),
        ("line break in the item ID", items, items.ids.str.contains(r"[\r\n]")),
    ):
        if faulty.any():
            faults[reason] = coded.where(faulty)
    keep = np.ones(len(times), dtype=np.bool_)
    for reason, fault in faults.items():
        if len(rows := np.flatnonzero(fault & keep)):
            if reason == _UNREADABLE:
                reason += f", such as {listing([written[int(rows[0])]])}"
            findings.skipped.append(part.table.skipped(reason, pl.Series(rows)))
            keep &= ~fault
    return keep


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
