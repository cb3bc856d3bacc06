"""Re-ranks a request's own `candidates`, as a network fitted on shown lists would."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tigon_models.arrays import Floats, Ints
from tigon_models.catalogue.live import NO_ROW
from tigon_models.counts.shows import HALF_LIVES
from tigon_models.kinds import Kind, is_interest
from tigon_models.query import Query
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.features import history as history_features
from tigon_models.ranking.features import items, likeness
from tigon_models.ranking.features.context import ContextCounts
from tigon_models.ranking.history import kinds_of_types
from tigon_models.ranking.model import Model
from tigon_models.ranking.pipeline import CandidateSource, Feature, FeatureSet
from tigon_models.ranking.request import Request
from tigon_models.ranking.reranker import Mlp
from tigon_models.ranking.scorers import weighted_sum
from tigon_models.ranking.shown.feedback import ignored_by

OWN_EVENTS = 200  # the newest
_REJECTIONS = Kind.RETURN, Kind.DISLIKE
PRIOR_CLICKS = 0.5
LOWEST_SCORE = -12  # below the list's best
TIE_BREAK = 0.01  # of the score, for where the network's inputs are clipped

_OF_ITEMS: tuple[type[Feature], ...] = (
    items.Trends,
    items.Ages,
    items.SessionTrends,
    ContextCounts,
)
_OF_HISTORY: tuple[type[Feature], ...] = (
    *(likeness.Cosine, likeness.NetworkView, likeness.TextLikeness),
    *(items.CoOccurrence, history_features.Freshness),
)
ORDER_FEATURES = ("is_ranked", "given_rank", "given_first", "after_own", "before_own")
_OWN = ("own_events", "own_newest", "own_recency", "own_freshness")
_IGNORED = ("discount", "showings", "showing_freshness")
_RATES = tuple(
    f"{name}_{span}" for name in ("look_rate", "share_rate", "looks") for span in HALF_LIVES
)
FEATURES = (
    *("list_length", "has_history", *ORDER_FEATURES, *_OWN, *_IGNORED),
    *("has_start", "score", "popularity", "click_lift", *_RATES),
    *(name for kind in (*_OF_ITEMS, *_OF_HISTORY) for name in kind.names),
)
MAIN_FEATURES = FEATURES.index(_RATES[0])  # so many of the first
_FIRST_OF_ROWS = FEATURES.index("has_start")
# Where a fit starts, and what a model without shown lists does with a ranked list.
PRIOR_WEIGHTS = {
    "given_rank": -0.8,
    "own_recency": 2.5,
    "discount": -0.5,
    "score": 0.3,
    "popularity": 0.3,
    "click_lift": 0.5,
}


@dataclass(frozen=True, slots=True)
class GivenList:
    """A table's candidates, followed by those that the catalogue has never had."""

    item_ids: list[str]
    values: Floats  # [FEATURES, item_ids]


class EveryCandidate(CandidateSource):
    """Other sources fetch only the nearest few cold items, but a given order may favour any."""

    label = "new"

    def applies(self, table: Candidates) -> bool:
        return reranks(table.request, self.model)

    def find(self, table: Candidates) -> Ints:
        return table.request.constraints.eligible.rows()


def reranks(request: Request, model: Model) -> bool:
    selection = request.constraints.selection
    is_given = selection.candidates is not None and isinstance(selection, Query)
    return is_given and (selection.candidates_ranked or bool(model.manifest.shown.features))


class ListReranker:
    def __init__(self, model: Model) -> None:
        self._model = model
        names = model.manifest.shown.features or list(PRIOR_WEIGHTS)
        if unknown := set(names).difference(FEATURES):
            raise model.bundle.damaged(f"it names the unknown feature {min(unknown)!r}")
        self._inputs = [FEATURES.index(name) for name in names]
        prior = weighted_sum(list(PRIOR_WEIGHTS.values()))
        self._network = Mlp(model.bundle.arrays("list_reranker") or prior)
        self._starts = _feature_set([likeness.NoEvents], model)

    @cached_property
    def _feature_sets(self) -> tuple[FeatureSet, FeatureSet]:
        return _feature_set(_OF_ITEMS, self._model), _feature_set(_OF_HISTORY, self._model)

    def scores(self, given: GivenList) -> Floats:
        scores = given.values[_FIRST_OF_ROWS + 1 : _FIRST_OF_ROWS + 3].sum(axis=0)
        return np.asarray(self._network(given.values[self._inputs]) + TIE_BREAK * scores)

    def read(self, table: Candidates, *, for_fitting: bool = False) -> GivenList:
        """The table has its mode's scores."""
        request, catalogue = table.request, self._model.catalogue
        query = request.constraints.selection
        assert isinstance(query, Query)
        item_ids = [catalogue.item_ids[row] for row in table.rows.tolist()]
        own = _own_events(query, self._model)
        item_ids += self._unknown(query, own)
        values = np.zeros((len(FEATURES), len(item_ids)), dtype=np.float32)
        head = np.split(values, np.cumsum([2, len(ORDER_FEATURES), len(_OWN), len(_IGNORED)]))
        of_list, of_order, of_own, of_ignored, of_rows = head
        of_list[:] = [[np.log(max(len(item_ids), 1))], [len(request.history.rows) > 0]]
        if query.candidates_ranked:
            _fill_order(of_order, item_ids, query.candidates or (), own)
        _fill_own(of_own, item_ids, own, request.history.now)
        if ignored := ignored_by(request, self._model):
            discounts, showings, ages = ignored.read(item_ids)
            of_ignored[:] = discounts, np.log1p(showings), (showings > 0) * _freshness(ages)
        if len(table):
            self._fill_rows(
                of_rows, table, for_fitting or bool(self._model.manifest.shown.features)
            )
        return GivenList(item_ids, values)

    def _fill_rows(self, out: Floats, table: Candidates, whole: bool) -> None:
        """An item with neither events nor text gets just what one outside the catalogue does."""
        counts, has_history = self._model.counts, len(table.request.history.rows) > 0
        if not (started := np.flatnonzero(self._starts(table)["has_no_start"] == 0)).size:
            return
        scores = table.scores[started]
        scores = np.maximum(scores - scores.max(), LOWEST_SCORE)
        out[0, started], out[1 if has_history else 2] = 1, np.median(scores)
        out[1 if has_history else 2, started] = scores
        (looks, shares, clicks), totals = counts.shows.read(table.items)
        rates = totals[2] / (totals[:2] + 1)
        parts = [
            counts.click_lifts(table.items)[None],
            np.log((clicks + PRIOR_CLICKS) / (looks * rates[0] + PRIOR_CLICKS)),
            np.log((clicks + PRIOR_CLICKS) / (shares * rates[1] + PRIOR_CLICKS)),
            np.log1p(looks),
        ]
        if whole:
            parts += [features(table).values for features in self._feature_sets[: 1 + has_history]]
        values = np.concatenate(parts)[:, started]
        out[3 : 3 + len(values), started] = values

    def _unknown(self, query: Query, own: dict[str, tuple[int, int]]) -> list[str]:
        """A search must not lose its results to a catalogue that lags. But no rule that needs an
        item's attributes can be checked on them."""
        if not query.candidates_ranked or query.filter or query.only_seen or query.max_per:
            return []
        if query.has_share or not query.max_new_share:
            return []
        catalogue, named = self._model.catalogue, list(dict.fromkeys(query.candidates or ()))
        barred = set(query.exclude)
        excludes_seen = query.exclude_seen
        if excludes_seen is None:
            excludes_seen = self._model.manifest.defaults.exclude_seen
        if excludes_seen or query.max_seen is not None or query.exclude_bought_days:
            barred.update(query.item_ids)
        barred.update(item_id for item_id, (count, _) in own.items() if not count)
        return [
            item_id
            for item_id, row in zip(named, catalogue.rows_of(named).tolist(), strict=True)
            if row == NO_ROW and item_id not in barred and not catalogue.has_met(item_id)
        ]


def _feature_set(kinds: Sequence[type[Feature]], model: Model) -> FeatureSet:
    names = [name for kind in kinds for name in kind.names]
    return FeatureSet([kind(model) for kind in kinds], names)


def _own_events(query: Query, model: Model) -> dict[str, tuple[int, int]]:
    """Return the count and the last time of each item's interest, newest first, known or not.

    The count is zero for an item that the user has since disliked or returned.
    """
    table = model.manifest.events.kinds
    amounts = (None if c is None else np.array(c, float) for c in (query.quantities, query.ratings))
    kinds = table.with_amounts(kinds_of_types(query, table), *amounts)
    liked, rejected = is_interest(kinds), np.isin(kinds, _REJECTIONS)
    order = np.argsort(query.timestamps, kind="stable")[::-1]
    own: dict[str, tuple[int, int]] = {}
    for event in order[(liked | rejected)[order]][:OWN_EVENTS].tolist():
        if (item_id := query.item_ids[event]) not in own:
            own[item_id] = int(liked[event]), query.timestamps[event]
        elif own[item_id][0]:
            own[item_id] = own[item_id][0] + 1, own[item_id][1]
    return own


def _fill_order(
    out: Floats, item_ids: list[str], candidates: Sequence[str], own: dict[str, tuple[int, int]]
) -> None:
    """People work down a list, so what follows their newest item in it is likely next."""
    ranks = {item_id: rank for rank, item_id in enumerate(dict.fromkeys(candidates))}
    given = np.array([ranks[item_id] for item_id in item_ids], dtype=np.float32)
    out[0], out[1], out[2] = 1, np.log1p(given), given == 0
    if (newest := next((ranks[each] for each in own if each in ranks), None)) is not None:
        nearness = np.maximum(np.abs(given - newest), 1) ** -0.5
        out[3], out[4] = nearness * (given > newest), nearness * (given < newest)


def _fill_own(
    out: Floats, item_ids: list[str], own: dict[str, tuple[int, int]], now: int | None
) -> None:
    positions = {item_id: position for position, item_id in enumerate(item_ids)}
    for rank, (item_id, (count, time)) in enumerate(own.items()):
        now = time if now is None else now
        if count and item_id in positions:
            values = np.log1p(count), rank == 0, 1 / (rank + 1), _freshness(max(now - time, 0))
            out[:, positions[item_id]] = values


def _freshness(seconds: Floats | int) -> Floats:
    """Falls with the logarithm of an age, from 1 to nothing after about a year."""
    return np.asarray(np.maximum(1 - np.log1p(seconds) / 17, 0))
