"""What the network says about each candidate."""

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.features.base import Columns, Feature
from tigon_models.ranking.model import Model
from tigon_models.ranking.network_input import network_input

SCORED_AT_ONCE = 1024


class Cosine(Feature):
    """The dense head's logit: the cosine over the temperature."""

    names = ("cosine",)

    def __call__(self, table: Candidates) -> Columns:
        cosines = table.once(_vectors, self.model) @ table.query
        return [cosines / np.float32(self.model.manifest.network.temperature)]


class BeamScore(Feature):
    """Scoring what the beam missed would cost a second decoding, so it gets the beam's last."""

    names = ("generator",)

    def __call__(self, table: Candidates) -> Columns:
        scores = np.full(len(table), table.beam_floor, dtype=np.float32)
        scores[: len(table.beam_log_probabilities)] = table.beam_log_probabilities
        return [scores]


class LogProbability(Feature):
    """The SID head's score of each warm row, decoded again for those that the beam missed."""

    names = ("log_probability",)

    def __call__(self, table: Candidates) -> Columns:
        model, generated = self.model, len(table.beam_log_probabilities)
        scores = np.zeros(len(table), dtype=np.float32)
        scores[:generated] = table.beam_log_probabilities
        missed = np.flatnonzero(table.rows < model.catalogue.warm_count)[generated:]
        if len(missed):
            encoding = model.engine.encode(network_input([table.request.history], model))
            for block in np.split(missed, range(SCORED_AT_ONCE, len(missed), SCORED_AT_ONCE)):
                scores[block] = model.engine.score(encoding, table.rows[None, block])[0]
        return [scores]


class NetworkView(Feature):
    """How sure the network is of an item, and how much it could know of it."""

    names = ("cosine_gap", "in_beam", "like_last_visit", "trained_events")

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._trained = np.append(np.log1p(model.bundle.array("trained_events")), np.float32(0))

    def __call__(self, table: Candidates) -> Columns:
        vectors, recent = self.model.catalogue.unit_vectors, table.request.history.recent
        last_visit = recent.weights[0] @ vectors.take(recent.rows)
        cosines, likeness = np.array([table.query, last_visit]) @ table.once(_vectors, self.model).T
        return [
            cosines - cosines.max(initial=-1),
            np.arange(len(table)) < len(table.beam_log_probabilities),
            likeness,
            self._trained.take(table.rows, mode="clip"),
        ]


def _vectors(table: Candidates, model: Model) -> Floats:
    return model.catalogue.unit_vectors.take(table.rows)
