"""The lists that a site showed, and the events that were clicks on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import orjson
import polars as pl

from tigon_models.arrays import Ints, Mask
from tigon_models.counts.events import person_tag
from tigon_models.counts.shows import CLICK, POSITION_BIAS, Shows
from tigon_models.kinds import Kind
from tigon_models.query import Query
from tigon_models.shown import CLICK_WINDOW, MAX_SHOWN_ITEMS, ShownList, encode_lists
from tigon_models.timestamps import DAY
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.queries import query_of

SCHEMA = pl.Schema(
    {
        "user_id": pl.String(),
        "timestamp": pl.Int64(),  # Unix seconds
        "item_ids": pl.List(pl.String()),
        "offset": pl.Int64(),
        "context": pl.String(),  # JSON
    }
)
MAX_SHOWS = 20_000_000  # items of all lists together; the newest lists are kept
OWN_LISTS, OWN_SECONDS = 20, 30 * DAY  # of a user's, that a query carries
MIN_CLICKS_FOR_BIAS = 200


def tidy_lists(*tables: pl.DataFrame | None) -> pl.DataFrame | None:
    """Join tables of SCHEMA in time order. A list that was reported twice is one."""
    lists = pl.concat([SCHEMA.to_frame(), *(table for table in tables if table is not None)])
    item_ids = pl.col("item_ids").list.unique(maintain_order=True).list.head(MAX_SHOWN_ITEMS)
    lists = lists.with_columns(item_ids).filter(pl.col("item_ids").list.len() > 0)
    key = "user_id", "timestamp", pl.col("item_ids").list.join("\0")
    lists = lists.filter(pl.struct(*key).is_first_distinct())
    lists = lists.sort("timestamp", "user_id", maintain_order=True)
    lists = lists.filter(pl.col("item_ids").list.len().cum_sum(reverse=True) <= MAX_SHOWS)
    return None if lists.is_empty() else lists


def all_lists(dataset: Dataset) -> pl.DataFrame | None:
    """Return a data set's lists, with one for the impressions of each user and second."""
    log = dataset.log
    if not len(events := np.flatnonzero(log.each_kind == Kind.IMPRESSION)):
        return dataset.shown
    contexts = pl.Series([None, *(orjson.dumps(each).decode() for each in log.context_values)])
    codes = np.zeros_like(events) if log.contexts is None else log.contexts[events] + 1
    impressions = pl.DataFrame(
        {
            "user_id": log.user_ids.gather(log.users[events]),
            "timestamp": log.timestamps[events],
            "item_ids": dataset.catalogue.item_ids.gather(log.items[events]),
            "context": contexts.cast(pl.String).gather(codes),
        }
    )
    grouped = impressions.group_by("user_id", "timestamp", maintain_order=True).agg(
        "item_ids", offset=pl.lit(0, pl.Int64), context=pl.col("context").first()
    )
    return tidy_lists(dataset.shown, grouped)


@dataclass(frozen=True)
class ShownLog:
    """Lists in time order beside a log. A show is one item of one list."""

    lists: pl.DataFrame
    dataset: Dataset

    @cached_property
    def timestamps(self) -> Ints:
        return self.lists["timestamp"].to_numpy()

    @cached_property
    def users(self) -> Ints:
        """Each list's user in the log. Those without events come after the log's."""
        user_ids = pl.concat([self.dataset.log.user_ids, self.lists["user_id"]])
        return _positions(self.lists["user_id"], user_ids.unique(maintain_order=True))

    @cached_property
    def shows(self) -> pl.DataFrame:
        """Each show's list, position, row in the catalogue or -1, and time of its click if any."""
        lists = self.lists.select(
            "timestamp",
            "item_ids",
            list=pl.int_range(pl.len()),
            user=pl.Series(self.users),
            position=pl.int_ranges("offset", pl.col("offset") + pl.col("item_ids").list.len()),
            length=pl.col("offset") + pl.col("item_ids").list.len(),
        )
        shows = lists.explode("item_ids", "position").with_row_index("show")
        rows = _positions(shows["item_ids"], self.dataset.catalogue.item_ids)
        shows = shows.with_columns(item=rows)
        clicks = self._events.join_asof(
            shows.select("user", "item", "timestamp", "show"),
            on="timestamp",
            by=["user", "item"],
            tolerance=CLICK_WINDOW,
            check_sortedness=False,
        )
        clicks = clicks.group_by("show").agg(clicked_at=pl.col("timestamp").min())
        return shows.join(clicks, "show", "left", maintain_order="left")

    @cached_property
    def first_clicks(self) -> dict[int, list[str]]:
        """By list, the items that were clicked first. Later events may not be the list's doing."""
        clicked = self.shows.drop_nulls("clicked_at")
        first = clicked.filter(pl.col("clicked_at") == pl.col("clicked_at").min().over("list"))
        return dict(first.group_by("list", maintain_order=True).agg("item_ids").iter_rows())

    @cached_property
    def is_click(self) -> Mask:
        """Whether each of the log's events was a click on a list."""
        log = self.dataset.log
        events = pl.DataFrame({"user": log.users, "item": log.items, "clicked_at": log.timestamps})
        clicks = events.with_row_index("event").join(self.shows, events.columns, "semi")
        return np.isin(np.arange(len(log)), clicks["event"].to_numpy())

    def clicked(self, after: int, until: int | None = None) -> Ints:
        """Return the lists of a period that had a click, and some other item."""
        chosen = np.array(list(self.first_clicks), dtype=np.int64)
        times, sizes = self.timestamps[chosen], self.lists["item_ids"].list.len().to_numpy()[chosen]
        is_early = True if until is None else times <= until
        return np.asarray(chosen[(times > after) & is_early & (sizes > 1)])

    def query(self, position: int, **fields: Any) -> Query:
        """Return the request to re-rank a list, which knows nothing of that list's own second."""
        log, user = self.dataset.log, int(self.users[position])
        _, now, candidates, _, context = self.lists.row(position)
        start = stop = 0
        if user < len(log.user_ids):
            start = int(log.offsets[user])
            stop = start + int(log.timestamps[start : log.offsets[user + 1]].searchsorted(now))
        order, starts = self._by_user
        own = order[starts[user] : starts[user + 1]]
        own = own[slice(*self.timestamps[own].searchsorted([now - OWN_SECONDS, now]))]
        return query_of(
            log,
            self._item_ids,
            slice(start, stop),
            now=now,
            k=len(candidates),
            candidates=candidates,
            candidates_ranked=True,
            exclude_seen=False,
            context=context and orjson.loads(context),
            shown_lists=encode_lists(map(self._shown_list, own[-OWN_LISTS:].tolist())),
            **fields,
        )

    def position_bias(self, until: int) -> float:
        """Return the power of the position that best explains where in a list the clicks are."""
        shows = self.shows.filter(pl.col("clicked_at") <= until)
        if len(shows) < MIN_CLICKS_FOR_BIAS:
            return POSITION_BIAS
        powers = np.linspace(0, 1.5, 31)[:, None]
        looks = np.arange(1.0, int(shows["length"].to_numpy().max()) + 1) ** -powers
        totals = np.pad(looks.cumsum(axis=1), ((0, 0), (1, 0)))
        offsets = self.lists["offset"].to_numpy()[shows["list"].to_numpy()]
        columns = shows["position"].to_numpy(), shows["length"].to_numpy(), offsets
        (at, ends, starts), counts = np.unique(np.stack(columns), axis=1, return_counts=True)
        likelihoods = np.log(looks[:, at] / (totals[:, ends] - totals[:, starts])) @ counts
        return float(powers[likelihoods.argmax(), 0])

    def count(self, shows: Shows, indexes: Ints, after: int, until: int) -> None:
        """Count a period's shows and events. `indexes` has a model's for each row, or -1."""
        times = self._stream[2]
        items, *others = self._stream[:, slice(*times.searchsorted([after, until], "right"))]
        known: Mask = (items := indexes[items]) >= 0
        shows.add(items[known], *(column[known] for column in others))

    @cached_property
    def _events(self) -> pl.DataFrame:
        log = self.dataset.log
        chosen = log.is_interest & (log.timestamps >= self.timestamps[0])
        columns = {"user": log.users, "item": log.items, "timestamp": log.timestamps}
        return pl.DataFrame(columns).filter(chosen).sort("timestamp", maintain_order=True)

    @cached_property
    def _stream(self) -> Ints:
        """The columns that `Shows.add` takes, in time order."""
        tags = np.zeros(max(self.users.max() + 1, len(self.dataset.log.user_ids)), dtype=np.int64)
        users, firsts = np.unique(self.users, return_index=True)
        tags[users] = list(map(person_tag, self.lists["user_id"].gather(firsts)))
        columns = "item", "user", "timestamp", "position", "length"
        events = self._events.filter(pl.col("user").is_in(users))
        events = events.with_columns(position=CLICK, length=0).select(columns).cast(pl.Int64)
        shows = self.shows.filter(pl.col("item") >= 0).select(columns).cast(pl.Int64)
        stream = pl.concat([shows, events]).sort("timestamp", maintain_order=True)
        values = stream.to_numpy(order="fortran", writable=True).T
        values[1] = tags[values[1]]
        return values

    @cached_property
    def _by_user(self) -> tuple[Ints, Ints]:
        order = self.users.argsort(kind="stable")
        return order, self.users[order].searchsorted(np.arange(self.users.max() + 2))

    @cached_property
    def _item_ids(self) -> list[str]:
        return self.dataset.catalogue.item_ids.to_list()

    def _shown_list(self, position: int) -> ShownList:
        return ShownList(*self.lists.row(position)[1:4])


def _positions(values: pl.Series, among: pl.Series) -> Ints:
    numbers = pl.int_range(len(among), eager=True)
    return values.replace_strict(among, numbers, default=-1, return_dtype=pl.Int64).to_numpy()
