"""`explain`: why each item is in a list."""

from collections.abc import Callable

import numpy as np

from tigon_models.arrays import Floats, Ints, Mask
from tigon_models.counts.trends import HALF_LIVES
from tigon_models.query import Reason, ReasonKind
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.features.baskets import basket_shares
from tigon_models.ranking.features.items import pair_shares
from tigon_models.ranking.model import Model
from tigon_models.ranking.pipeline import Scorer

# The share of each recent item's pairs that each candidate has: [recent, candidates].
PairShares = Callable[[Candidates, Model], Floats]

# Features that are the same for every user, and those that follow from the history's items.
ITEM_FEATURES = ("trend", "item_", "silence", "popularity", "trained_events", "basket_count")
USER_ITEM_FEATURES = (
    *("cosine", "generator", "in_beam", "like_", "text", "co_occurrence"),
    *("pairs_", "recent_pairs_", "basket_mean", "basket_best", "basket_joint", "basket_cosine"),
)
OFTEN = 0.02  # of an item's pairs
ALIKE = 0.5  # as a cosine of texts, or of the network's vectors for items without text
RISING = 2.0  # a recent share of the shop's events, against the share of all time
_RECENT = [list(HALF_LIVES).index(name) for name in ("3h", "1d", "7d")]


def history_pairs(table: Candidates, model: Model) -> Floats:
    return pair_shares(table)


def cart_pairs(table: Candidates, model: Model) -> Floats:
    shares: Floats = basket_shares(table.request.history, table.items, model).max(axis=0)
    return shares


class Explainer:
    """Asks the scorer what an item would lose without its popularity, and without the history."""

    def __init__(self, model: Model, scorer: Scorer, pairs: PairShares | None) -> None:
        """Without `pairs`, likeness is the only cause."""
        self._model, self._scorer, self._pairs = model, scorer, pairs
        self._item, self._user_item = (
            [column for column, name in enumerate(scorer.features) if name.startswith(group)]
            for group in (ITEM_FEATURES, USER_ITEM_FEATURES)
        )

    def __call__(self, table: Candidates, positions: Ints) -> list[Reason]:
        history, model, items = table.request.history, self._model, table.items[positions]
        is_new = ~model.counts.trends.has_events(items)
        is_new &= table.rows[positions] >= model.catalogue.warm_count
        by_item = np.ones(len(positions), np.bool_)
        personal: list[Reason | None] = [None] * len(positions)
        if len(history.rows):
            personal = self._by_history(table, positions)
            by_item = self._by_item(table, positions)
        trending, popular = self._is_in_demand(table, items)
        boosted, constraints = self._was_raised(table, positions), table.request.constraints
        seen, bought = set(constraints.seen.tolist()), set(constraints.bought.tolist())
        reasons = []
        for index, row in enumerate(table.rows[positions].tolist()):
            if boosted[index]:
                reasons.append(Reason("boosted"))
            elif row in seen:
                kind: ReasonKind = "bought_before" if row in bought else "seen_before"
                reasons.append(Reason(kind, model.catalogue.item_ids[row]))
            elif is_new[index] and self._pairs:
                reasons.append(Reason("new"))
            elif (trending[index] or popular[index]) and (by_item[index] or not personal[index]):
                reasons.append(Reason("trending" if trending[index] else "popular"))
            else:
                reasons.append(personal[index] or Reason("suggested"))
        return reasons

    def _was_raised(self, table: Candidates, positions: Ints) -> list[bool]:
        """A boost is the cause only if the item passed another through it."""
        if not (rules := table.request.constraints.rules).boosts:
            return [False] * len(positions)
        lifts = rules.lifts(table.rows)
        plain, scores = table.scores - lifts, table.scores
        passed = (plain > plain[positions, None]) & (scores < scores[positions, None])
        passed &= lifts < lifts[positions, None]
        raised: list[bool] = (passed.any(axis=1) & (lifts[positions] > 0)).tolist()
        return raised

    def _by_item(self, table: Candidates, positions: Ints) -> Mask:
        if not self._item:
            return np.zeros(len(positions), np.bool_)
        without_item, without_history = (
            self._scores_without(table, columns)[positions]
            for columns in (self._item, self._user_item)
        )
        return without_item < without_history

    def _scores_without(self, table: Candidates, columns: list[int]) -> Floats:
        """Score every candidate as if it had the median candidate's values of some features."""
        values, middle = table.features.values.copy(), len(table) // 2
        values[columns] = np.partition(values[columns], middle, axis=1)[:, middle, None]
        return self._scorer.rescore(table, values)

    def _is_in_demand(self, table: Candidates, items: Ints) -> tuple[Mask, Mask]:
        """Return which items are trending, and which are popular: above the average item."""
        counts, history = self._model.counts, table.request.history
        known = len(history.rows) or history.now is not None
        trend = counts.trend(items, history.moment if known else counts.trends.latest)
        shares = trend.counts / (trend.totals + 1)
        rising = (shares[_RECENT] > RISING * shares[-1]) & (trend.counts[_RECENT] >= 3)
        above = trend.counts * self._model.catalogue.item_count > trend.totals
        return np.asarray(rising.any(axis=0)), np.asarray(above[_RECENT[-1] :].any(axis=0))

    def _by_history(self, table: Candidates, positions: Ints) -> list[Reason | None]:
        """Name the history's item that each goes with most or else is like, if there is one."""
        history, catalogue = table.request.history, self._model.catalogue
        recent, rows = history.recent, table.rows[positions]
        weights = recent.weights[1, :, None]
        texts, vectors = (
            each.take(recent.rows) @ each.take(rows).T
            for each in (catalogue.texts, catalogue.unit_vectors)
        )
        has_text = [catalogue.texts.take(each).any(axis=1) for each in (recent.rows, rows)]
        is_alike = np.where(np.logical_and.outer(has_text[0], has_text[1]), texts, vectors) >= ALIKE
        # A cart's item may have borrowed from others, which are no cause that the user knows.
        is_own = np.isin(recent.rows, history.rows)
        is_alike &= is_own[:, None]
        # Recency counts for less than likeness, which it only reorders where that is close.
        alike = (is_alike * (texts + vectors + 2) * (weights / weights.max()) ** 0.1).argmax(axis=0)
        shares = np.zeros_like(texts)
        if self._pairs:
            shares = self._pairs(table, self._model)[:, positions] * is_own[:, None]
        paired = (shares * weights).argmax(axis=0)
        reasons: list[Reason | None] = []
        for column, (pair, twin) in enumerate(zip(paired, alike, strict=True)):
            share = shares[pair, column]
            if share >= OFTEN or (share > 0 and not is_alike[twin, column]):
                reasons.append(Reason("often_with", catalogue.item_ids[recent.rows[pair]]))
            elif is_alike[twin, column]:
                reasons.append(Reason("like", catalogue.item_ids[recent.rows[twin]]))
            else:
                reasons.append(None)
        return reasons
