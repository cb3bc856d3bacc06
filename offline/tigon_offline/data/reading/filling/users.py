"""Who a row's user is, where its account is blank or only a placeholder."""

import numpy as np
import polars as pl

from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.grouping.coded import Coded
from tigon_offline.data.reading.roles.names import ANONYMOUS, USER, Role

_LASTING = Role(ANONYMOUS.meaning, ANONYMOUS.flag, ANONYMOUS.tiers[:1])
_PLACEHOLDERS = r"^(?:0+|-1|(?i:guest|anonymous|anon|unknown)|[0-]{36})$"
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


def warn_of_placeholders(users: Coded, label: str, findings: Findings) -> None:
    """Shops give all guests an ID such as 0, which also is the first of numbered users."""
    suspects = users.ids.str.contains(_PLACEHOLDERS)
    if not suspects.any():
        return
    counts = np.bincount(users.codes, minlength=len(users.ids))
    others = counts[(~suspects).fill_null(False).to_numpy()].max(initial=0)
    numbered = counts[(users.ids == "1").fill_null(False).to_numpy()].any()
    for code in suspects.arg_true():
        name, count = users.ids[code], int(counts[code])
        if count > 1 and (name != "0" or not numbered or count > 1.5 * others):
            findings.warnings.append(
                f"{label}: {name!r} is counted as an ID, of one user with "
                f"{count_of(count, 'event')}; if it means a guest, give --missing-id {name}"
            )
