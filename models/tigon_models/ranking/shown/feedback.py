"""The terms that shown lists and context add to the score of any list."""

from tigon_models.arrays import Floats
from tigon_models.query import Query
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.features.context import ContextCounts
from tigon_models.ranking.model import Model
from tigon_models.ranking.request import Request
from tigon_models.ranking.shown.ignored import Ignored

# One missed look says little of an item. But a user who lets list after list pass without doing
# anything needs other items, and after IDLE_LISTS of them each look costs this much.
IDLE_DISCOUNT, IDLE_LISTS = 3.0, 3


class Feedback:
    """Items that the user has ignored give way, and so do those that everyone ignores.

    The terms stand outside the re-ranker, which is fitted on visits: shown lists hold only what
    some system chose, and say nothing of how to rank the rest.
    """

    def __init__(self, model: Model, context_weight: float) -> None:
        """`context_weight` is zero for a scorer that reads the context itself."""
        self._model, self._weights = model, model.manifest.shown
        self._context, self._context_weight = ContextCounts(model), context_weight

    def __call__(self, table: Candidates) -> Floats:
        """Return the table's scores with the terms."""
        request, model, weights = table.request, self._model, self._weights
        counts, scores = model.counts, table.scores
        if ignored := ignored_by(request, model):
            idleness = min(max(ignored.idle_lists - 1, 0) / (IDLE_LISTS - 1), 1)
            weight = max(weights.discount, idleness * IDLE_DISCOUNT)
            scores = ignored.discounted(scores, table.rows, model.catalogue.item_ids, weight)
        if counts.shows.latest and request.history.moment >= counts.shows.log_end:
            scores = scores + weights.click_rate * counts.click_lifts(table.items)
        if self._context_weight and request.constraints.selection.context:
            scores = scores + self._context_weight * self._context(table)[0]
        return scores


def ignored_by(request: Request, model: Model) -> Ignored | None:
    query, history = request.constraints.selection, request.history
    if not isinstance(query, Query) or not (lists := query.shown_lists + history.impressions):
        return None
    return Ignored(lists, history.rows, history.timestamps, model.catalogue.item_ids, history.now)
