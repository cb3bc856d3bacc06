"""Who a row's user is, where its account is blank or only a placeholder."""

import polars as pl

from tigon_models.guests import PLACEHOLDER_USERS
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.parts.log_part import LogPart
from tigon_offline.data.reading.roles.names import ANONYMOUS, USER, Role, listing
from tigon_offline.data.rows import COUNT, Rows

_LASTING = Role(ANONYMOUS.meaning, ANONYMOUS.flag, ANONYMOUS.tiers[:1])
_EMAIL = Role(ANONYMOUS.meaning, ANONYMOUS.flag, ANONYMOUS.tiers[1:2])
_ZERO = r"^0+(?:\.0+)?$"
_MAY_BE_PLACEHOLDER = r"^[^1-9]*$|^\s*-1\s*$"  # spares the other IDs the slower tests
_MANY_USERS = 20
_MOST_ACCOUNTS = 2  # on average; a till's ID has more
_USER, _ANONYMOUS, _LINE = map(pl.col, ("user", "anonymous", "line"))


def stand_in(
    rows: Rows, columns: dict[str, str], name: str, given: bool, source: str, findings: Findings
) -> Rows:
    """Complete the column `user` from `anonymous`. `columns` learns what was used."""
    is_blank = _LINE & _USER.is_null()
    if not (count := rows.count(is_blank & _ANONYMOUS.is_not_null())):
        return rows
    if not given and _is_shared(rows):
        return rows
    events, blanks = rows.count(_LINE), rows.count(is_blank)
    mostly = blanks > events / 2 and _LASTING.candidates([name], None)
    if not given and (mostly or blanks == events):
        decision = f"{columns['user']!r} is mostly blank, so the user is {name!r}"
        findings.decide(source, decision, USER.flag)
        columns["user"] = name
        return rows.with_columns(user=_ANONYMOUS.fill_null(_USER))
    decision = f"{name!r} stands in for the user in {count_of(count, 'row')}"
    findings.decide(source, decision, ANONYMOUS.flag)
    columns[ANONYMOUS.meaning] = name
    clashes = _ANONYMOUS.is_in(_clashes(rows).implode())
    visitor = pl.when(clashes).then(f"{name} " + _ANONYMOUS).otherwise(_ANONYMOUS)

    def users(lines: pl.DataFrame) -> pl.DataFrame:
        # A visitor who logs in to one account is that account's user throughout.
        known = _accounts(lines).filter(pl.col("count") == 1)
        account = _ANONYMOUS.replace_strict(known["anonymous"], known["user"], default=None)
        return lines.select(pl.coalesce(_USER, account, visitor))

    return rows.over("anonymous", users, "user", "line")


def _accounts(lines: pl.DataFrame) -> pl.DataFrame:
    named = lines.filter(_LINE).drop_nulls(["user", "anonymous"])
    return named.group_by("anonymous").agg(_USER.first(), count=_USER.n_unique())


def _is_shared(rows: Rows) -> bool:
    is_named = _USER.is_not_null() & _ANONYMOUS.is_not_null()
    groups = rows.only("user", "anonymous", "line").filter(is_named).grouped(_ANONYMOUS)
    return (
        sum(each["count"].sum() - _MOST_ACCOUNTS * len(each) for each in map(_accounts, groups)) > 0
    )


def _clashes(rows: Rows) -> pl.Series:
    """Return the IDs that stand in somewhere, and are also a user's."""
    either = pl.coalesce(_USER, _ANONYMOUS).alias("id")
    blocks = rows.select(either, _USER.is_null(), where=either.is_not_null())
    groups = Rows.of((block.unique() for block in blocks), rows.scratch).grouped(pl.col("id"))
    ids = (group.unique()["id"] for group in groups)
    return pl.concat(each.filter(~each.is_first_distinct()) + "" for each in ids)


def find_guests(part: LogPart, options: InputOptions, findings: Findings) -> Rows:
    """Blank the IDs that stand for no user, such as `undefined`, and mark their rows."""
    rows, name, user = part.rows, part.columns["user"], _USER.str.strip_chars()
    suspects = rows.counts(_USER, where=_USER.str.contains(_MAY_BE_PLACEHOLDER))
    suspects = suspects.remove(user.is_in([*options.missing_ids, *options.real_ids]))
    guests = suspects.filter(user.str.to_lowercase().is_in(PLACEHOLDER_USERS - {"", r"\n"}))
    if len(zeros := suspects.filter(user.str.contains(_ZERO))):
        guests = pl.concat([guests, zeros]) if _zero_is_guest(part, zeros, findings) else guests
    if guests.is_empty():
        return rows
    written = listing(guests.select(user.unique().sort()).to_series().to_list())
    findings.warnings.append(
        f"{part.table.name}, column {name!r}: {written} is read as a guest, not as one user, in "
        f"{count_of(int(guests[COUNT].sum()), 'row')}; --missing-id leaves out those without an "
        "order, and --real-id makes it a user"
    )
    is_guest = _USER.is_in(guests["user"].implode()).fill_null(False)
    return rows.with_columns(user=pl.when(~is_guest).then(_USER), guest=is_guest)


def _zero_is_guest(part: LogPart, zeros: pl.DataFrame, findings: Findings) -> bool:
    """Shops give all guests the ID 0, which also is the first of numbered users."""
    table, name, count = part.table, part.columns["user"], int(zeros[COUNT].sum())
    if count < 2:
        return False
    is_zero, users, most = _USER.is_in(zeros["user"].implode()), 0, 0
    for group in part.rows.only("user").filter(~is_zero).grouped(_USER):
        counts = group["user"].unique_counts().to_numpy()
        users, most = users + len(counts), max(most, counts.max(initial=0))
    if users >= _MANY_USERS and count > max(3 * most, _MANY_USERS):
        return True
    schema = table.frame.collect_schema()
    others = [other for other in table.columns if other != name and not schema[other].is_nested()]
    if email := _EMAIL.likeliest(others):
        emails = part.with_cells(pl.col(email).alias("email")).only("user", "email")
        if emails.filter(is_zero).count_distinct(pl.col("email")) > _MOST_ACCOUNTS:
            return True
    if not part.rows.any(_USER == "1") or count > 1.5 * most:
        zero = zeros["user"][0]
        findings.warnings.append(
            f"{table.name}, column {name!r}: {zero!r} is counted as an ID, of one user with "
            f"{count_of(count, 'event')}; if it means a guest, give --missing-id {zero}"
        )
    return False
