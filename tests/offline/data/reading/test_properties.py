"""Random logs in random dialects, and the fast paths against plain references."""

import csv
import gzip
import io
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from tigon_offline.data.reading.grouping.coded import Coded
from tigon_offline.data.reading.grouping.ordering import order_events


def spelled(layout, zone=UTC):
    return lambda seconds: datetime.fromtimestamp(seconds, zone).strftime(layout)


CLOCKS = {
    "seconds": (str, None),
    "milliseconds": (lambda seconds: f"{seconds}000", None),
    "nanoseconds": (lambda seconds: f"{seconds}000000000", None),
    "decimal comma": (lambda seconds: f"{seconds},0", None),
    "ISO": (spelled("%Y-%m-%dT%H:%M:%SZ"), None),
    "offset": (spelled("%Y-%m-%d %H:%M:%S%z", timezone(timedelta(hours=-3.5))), None),
    "month name": (spelled("%d %b %Y %H:%M:%S"), None),
    "day first": (spelled("%d.%m.%Y %H:%M:%S"), "day-first"),
    "month first": (spelled("%m/%d/%Y %I:%M:%S %p"), "month-first"),
}
IDS = st.one_of(
    st.sampled_from(["007", "7", "NA", "nulls", "1e3"]),
    st.text("ab01é€,;|\t\"' ", min_size=1, max_size=6).filter(lambda id: id == id.strip()),
).filter(lambda id: not id[:1].isdigit() or "," not in id)  # 1,0 would be a float's spelling of 1
TIMES = st.one_of(st.just(1705311000), st.integers(10**9, 1_750_000_000))
NOTES = st.text('ab,;|\t"\n ', max_size=8)


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(
    rows=st.lists(st.tuples(IDS, IDS, TIMES, NOTES), min_size=1, max_size=12),
    names=st.sampled_from([("user_id", "item_id", "timestamp"), ("Customer ID", "SKU", "Date")]),
    columns=st.permutations(range(4)),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    clock=st.sampled_from(list(CLOCKS)),
    title=st.sampled_from(["", "Orders, all shops\n\n"]),
    gap=st.sampled_from(["", "\n"]),
    compress=st.booleans(),
)
def test_a_random_log_in_a_random_dialect_reads_back(
    read,
    tmp_path_factory,
    rows,
    names,
    columns,
    separator,
    quoting,
    line_end,
    encoding,
    clock,
    title,
    gap,
    compress,
):
    spell, date_order = CLOCKS[clock]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n" + gap)
    for row in [(*names, "note"), *[(u, i, spell(t), note) for u, i, t, note in rows]]:
        writer.writerow([row[column] for column in columns])
    data = (title + text.getvalue()).replace("\n", line_end).encode(encoding)
    path = tmp_path_factory.getbasetemp() / "random-log"
    path.write_bytes(gzip.compress(data) if compress else data)

    events = read(path, date_order=date_order, ties="sequence").events

    in_order = sorted((row[:3] for row in rows), key=lambda event: (event[0], event[2]))
    assert sorted(events, key=lambda event: event[0]) == in_order


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(
    rows=st.sampled_from([1, 50, 70_000]),
    distinct=st.sampled_from([1, 30, 10**6]),
    prefix=st.sampled_from(["", "0", "a rather long prefix "]),
    gaps=st.booleans(),
)
def test_codes_spell_the_column(rows, distinct, prefix, gaps):
    numbers = pl.Series(np.random.default_rng(0).integers(distinct, size=rows))
    column = prefix + numbers.cast(pl.String)
    if gaps:
        column = column.scatter(range(0, rows, 7), None)
    coded = Coded.of(column)
    assert coded.ids.gather(coded.codes).to_list() == column.to_list()
    assert coded.ids.is_unique().all()


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=1), st.booleans())
def test_the_order_is_a_stable_sort(events, by_time):
    users, times = np.array(sorted(events, key=lambda event: event[1]) if by_time else events).T
    users = np.unique(users, return_inverse=True)[1]
    offsets, order, ordered = order_events(users, times)
    assert order.tolist() == np.lexsort((times, users)).tolist()
    assert np.diff(offsets).tolist() == np.bincount(users).tolist()
    assert ordered.tolist() == times[order].tolist()
