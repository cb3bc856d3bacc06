"""Gap tokens, and the timestamps that they come from."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pytest

from tigon_models.networks.gaps import PAPER_EDGES, START, GapScheme
from tigon_models.timestamps import DAY, HOUR, MINUTE, MONTH, WEEK, parse_timestamp
from tigon_offline.config.schema import Config

MIDNIGHT = 20_000 * DAY
MOMENT = 1_772_357_400  # 2026-03-01T09:30:00Z


def scheme_of(gaps, edges=PAPER_EDGES, any_timestamp=MIDNIGHT):
    return GapScheme.fit(edges, np.array(gaps), any_timestamp)


def tokens(scheme, gaps, start=MIDNIGHT):
    return scheme.between(np.full(len(gaps), start), start + np.array(gaps)).tolist()


def test_the_papers_edges_are_an_hour_a_day_a_week_and_thirty_days():
    assert PAPER_EDGES == (3600, 86_400, 604_800, 2_592_000)


@pytest.mark.parametrize("edges", [PAPER_EDGES, Config().gap_edges, (5,)])
def test_every_boundary_falls_in_the_longer_bin(edges):
    scheme = scheme_of([1, *edges], edges)
    for shorter, edge in enumerate(edges, start=1):
        assert tokens(scheme, [edge - 1, edge, edge + 1]) == [shorter, shorter + 1, shorter + 1]
    assert tokens(scheme, [0, 100 * 365 * DAY]) == [1, scheme.token_count - 1]
    assert START not in scheme.bin_tokens


def test_a_clock_that_runs_slightly_behind_gives_the_shortest_bin():
    assert tokens(scheme_of([1, *PAPER_EDGES]), [-30]) == [1]


@pytest.mark.parametrize("unit", [1, MINUTE, HOUR, DAY])
def test_the_resolution_is_the_logs(unit):
    assert scheme_of([0, 7 * unit, 11 * unit]).resolution == unit


@pytest.mark.parametrize("zone", [0, 8 * HOUR])
def test_requests_are_floored_to_the_days_of_a_log_of_whole_days(zone):
    midnight = MIDNIGHT + zone
    scheme = scheme_of([0, DAY, WEEK, MONTH], any_timestamp=midnight)
    same_day, next_day, next_week = tokens(scheme, [0, DAY, WEEK], midnight)
    assert len({same_day, next_day, next_week}) == 3
    assert tokens(scheme, [23 * HOUR], midnight) == [same_day]
    assert tokens(scheme, [2, 6 * DAY + 2], midnight - 1) == [next_day, next_week]


def test_a_bin_that_training_never_saw_takes_the_nearest_trained_token():
    edges = (10, 20, 30, 40, 50, 60)
    scheme = scheme_of([11, 41], edges)
    assert tokens(scheme, [5, 15, 25, 35, 45, 55, 65]) == [2, 2, 2, 5, 5, 5, 5]


@pytest.mark.parametrize(
    "value",
    [
        MOMENT,
        MOMENT + 0.9,
        MOMENT * 1000 + 999,
        str(MOMENT),
        str(MOMENT * 1000),
        "2026-03-01T09:30:00Z",
        "2026-03-01 09:30:00.75",
        "2026-03-01T11:00:00+01:30",
        datetime(2026, 3, 1, 9, 30),
        datetime(2026, 3, 1, 4, 30, tzinfo=timezone(timedelta(hours=-5))),
    ],
)
def test_every_form_of_a_timestamp_reads_alike(value):
    assert parse_timestamp(value) == MOMENT


@pytest.mark.parametrize("value", ["2026-03-01", "20260301", date(2026, 3, 1)])
def test_a_date_is_its_midnight_in_utc(value):
    assert parse_timestamp(value) == datetime(2026, 3, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "value",
    [
        *(-1, 10**10, 10**30, 10**400, float("nan"), float("inf"), True, None, [MOMENT]),
        *("", "yesterday", "2026-02-30", "0001-01-01T00:00:00+14:00", "9" * 400),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_an_impossible_time_is_refused_with_the_forms_that_work(value):
    with pytest.raises(ValueError, match="ISO 8601"):
        parse_timestamp(value)
