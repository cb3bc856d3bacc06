"""Ranks users for an item: by what the other owners of their items have, and by the network."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from tigon_models.arrays import NO_INTS, Floats, Ints
from tigon_models.catalogue.live import NO_ROW
from tigon_models.errors import RequestError
from tigon_models.query import Query
from tigon_models.ranking.history import History, read_history
from tigon_models.ranking.model import Model
from tigon_models.ranking.network_input import network_input
from tigon_models.timestamps import DAY

HALF_LIFE = 180 * DAY
NETWORK_WEIGHT = 0.45  # of the dense head's logit
BASE_RATE = 0.001  # so that activity still counts for an item that nobody has had
_USERS_AT_ONCE = 64


class Prospect(NamedTuple):
    user_id: str
    score: float  # comparable within one audience only


def audiences(
    model: Model, users: Iterable[tuple[str, Query]], item_ids: Sequence[str], k: int
) -> list[list[Prospect]]:
    """Return each item's best `k` users. Those who have it, or turned it down, are left out."""
    catalogue = model.catalogue
    if k < 1:
        raise RequestError("k: must be at least 1")
    if NO_ROW in (targets := catalogue.rows_of(item_ids)):
        raise RequestError("item_id: no such item; register it first", code="unknown_item")
    user_ids, rows, weights, barred, logits = [], [], [], [], []
    waiting = iter(users)
    while batch := list(islice(waiting, _USERS_AT_ONCE)):
        with catalogue.lock:
            read = {user_id: read_history(query, model) for user_id, query in batch}
            histories = {user_id: each for user_id, each in read.items() if len(each.rows)}
            if histories:
                logits.append(_logits(list(histories.values()), targets, model))
        for user_id, history in histories.items():
            own_rows, own_weights = _interests(history)
            user_ids.append(user_id)
            rows.append(own_rows)
            weights.append(own_weights)
            barred.append(np.append(history.standing.bought, history.standing.ruled_out))
    if not user_ids:
        return [[] for _ in item_ids]

    interests, exclusions = _Pairs.of(rows), _Pairs.of(barred)
    weight, logit = np.concatenate(weights), np.concatenate(logits)
    # One who has everything says little about what goes with what.
    vote = 1 / np.sqrt(np.bincount(interests.users) + 1)[interests.users]
    votes = np.bincount(interests.rows, vote)
    found = []
    for column in range(len(targets)):
        variants = catalogue.with_variants(targets[column : column + 1])
        is_fan = np.zeros(len(user_ids), dtype=np.bool_)
        is_fan[interests.users_of(variants)] = True
        # For each other item, the share of its users who have this one too.
        shares = np.bincount(interests.rows, vote * is_fan[interests.users]) / (votes + 1)
        evidence = np.bincount(interests.users, weight * (shares + BASE_RATE)[interests.rows] ** 2)
        scores = np.log(evidence) + NETWORK_WEIGHT * logit[:, column]
        scores[exclusions.users_of(variants)] = -np.inf
        best = np.argsort(-scores, kind="stable")[:k]
        found.append([Prospect(user_ids[n], scores.item(n)) for n in best if scores[n] > -np.inf])
    return found


class _Pairs(NamedTuple):
    users: Ints
    rows: Ints

    @classmethod
    def of(cls, rows: Sequence[Ints]) -> "_Pairs":
        users = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        return cls(users, np.concatenate([NO_INTS, *rows]))

    def users_of(self, rows: Ints) -> Ints:
        users: Ints = self.users[np.isin(self.rows, rows)]
        return users


def _interests(history: History) -> tuple[Ints, Floats]:
    """Return a user's distinct items, weighted by how lately and how often they came."""
    liked = slice(None) if history.liked is None else history.liked
    rows, places = np.unique(history.rows[liked], return_inverse=True)
    decayed = 0.5 ** ((history.moment - history.timestamps[liked]) / HALF_LIFE)
    return rows, np.sqrt(np.bincount(places, decayed)).astype(np.float32)


def _logits(histories: Sequence[History], targets: Ints, model: Model) -> Floats:
    """[users, targets]. A model without a dense head leaves the choice to the counts."""
    if not (network := model.manifest.network).dense_head:
        return np.zeros((len(histories), len(targets)), dtype=np.float32)
    queries = model.engine.encode(network_input(histories, model)).queries
    logits: Floats = queries @ model.catalogue.unit_vectors.take(targets).T / network.temperature
    return logits
