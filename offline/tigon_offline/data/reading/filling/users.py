"""Who a row's user is, where its account is blank or only a placeholder."""

import numpy as np
import polars as pl

from tigon_models.arrays import Mask
from tigon_models.guests import PLACEHOLDER_USERS
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.grouping.coded import Coded
from tigon_offline.data.reading.opening.table import Table
from tigon_offline.data.reading.roles.names import ANONYMOUS, USER, Role, listing

_LASTING = Role(ANONYMOUS.meaning, ANONYMOUS.flag, ANONYMOUS.tiers[:1])
_EMAIL = Role(ANONYMOUS.meaning, ANONYMOUS.flag, ANONYMOUS.tiers[1:2])
_ZERO = r"^0+(?:\.0+)?$"
_MAY_BE_PLACEHOLDER = r"^[^1-9]*$|^\s*-1\s*$"  # spares the other IDs the slower tests
_MANY_USERS = 20
_MOST_ACCOUNTS = 2  # on average; a till's ID has more


def stand_in(
    lines: pl.DataFrame,
    columns: dict[str, str],
    name: str,
    given: bool,
    source: str,
    findings: Findings,
) -> pl.Series:
    """Return the `user` column, completed from `anonymous`. `columns` learns what was used."""
    user, anonymous = pl.col("user"), pl.col("anonymous")
    events = lines.filter(pl.col("item").is_not_null())
    blank = events.filter(user.is_null())
    accounts = (
        events.drop_nulls(["user", "anonymous"])
        .group_by("anonymous")
        .agg(user.first(), count=user.n_unique())
    )
    if not (count := blank["anonymous"].count()) or (
        not given and accounts["count"].sum() > _MOST_ACCOUNTS * len(accounts)
    ):
        return lines["user"]
    mostly = len(blank) > len(events) / 2 and _LASTING.candidates([name], None)
    if not given and (mostly or len(blank) == len(events)):
        decision = f"{columns['user']!r} is mostly blank, so the user is {name!r}"
        findings.decide(source, decision, USER.flag)
        columns["user"] = name
        return lines["anonymous"].fill_null(lines["user"])
    decision = f"{name!r} stands in for the user in {count_of(count, 'row')}"
    findings.decide(source, decision, ANONYMOUS.flag)
    columns[ANONYMOUS.meaning] = name
    # A visitor who logs in to one account is that account's user throughout.
    known = accounts.filter(pl.col("count") == 1)
    account = anonymous.replace_strict(known["anonymous"], known["user"], default=None)
    clashes = anonymous.is_in(lines["user"].drop_nulls().unique().implode())
    visitor = pl.when(clashes).then(f"{name} " + anonymous).otherwise(anonymous)
    return lines.select(pl.coalesce(user, account, visitor)).to_series()


def find_guests(
    users: Coded, table: Table, name: str, options: InputOptions, findings: Findings
) -> tuple[Coded, Mask]:
    """Blank the IDs that stand for no user, such as `undefined`, and mark their rows."""
    rows = users.ids.str.contains(_MAY_BE_PLACEHOLDER).arg_true()
    suspects = users.ids.gather(rows).str.strip_chars()
    chosen = suspects.str.to_lowercase().is_in(PLACEHOLDER_USERS - {"", r"\n"})
    if (zeros := suspects.str.contains(_ZERO)).any():
        zeros &= ~suspects.is_in([*options.missing_ids, *options.real_ids])
        if zeros.any() and _zero_is_guest(users, rows.filter(zeros), table, name, findings):
            chosen |= zeros
    chosen &= ~suspects.is_in([*options.missing_ids, *options.real_ids])
    is_guest = pl.zeros(len(users.ids), pl.Boolean, eager=True).scatter(rows.filter(chosen), True)
    guests = users.where(is_guest)
    if not guests.any():
        return users, guests
    written = listing(suspects.filter(chosen).unique().sort().to_list())
    findings.warnings.append(
        f"{table.name}, column {name!r}: {written} is read as a guest, not as one user, in "
        f"{count_of(int(guests.sum()), 'row')}; --missing-id leaves out those without an order, "
        "and --real-id makes it a user"
    )
    return Coded(users.ids.set(is_guest, None), users.codes), guests


def _zero_is_guest(
    users: Coded, codes: pl.Series, table: Table, name: str, findings: Findings
) -> bool:
    """Shops give all guests the ID 0, which also is the first of numbered users."""
    counts = np.bincount(users.codes, minlength=len(users.ids))
    count = int(counts[codes].sum())
    if count < 2:
        return False
    counts[codes] = counts[users.ids.is_null().to_numpy()] = 0
    if np.count_nonzero(counts) >= _MANY_USERS and count > max(3 * counts.max(), _MANY_USERS):
        return True
    schema = table.frame.collect_schema()
    others = [other for other in table.columns if other != name and not schema[other].is_nested()]
    if email := _EMAIL.likeliest(others):
        emails = table.collect(pl.col(email)).to_series().filter(np.isin(users.codes, codes))
        if emails.drop_nulls().n_unique() > _MOST_ACCOUNTS:
            return True
    numbered = counts[(users.ids == "1").fill_null(False).to_numpy()].any()
    if not numbered or count > 1.5 * counts.max():
        zero = users.ids[codes[0]]
        findings.warnings.append(
            f"{table.name}, column {name!r}: {zero!r} is counted as an ID, of one user with "
            f"{count_of(count, 'event')}; if it means a guest, give --missing-id {zero}"
        )
    return False
