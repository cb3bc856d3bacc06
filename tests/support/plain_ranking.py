"""A slow, plain account of a catalogue and its scores, to hold the ranker against."""

import operator
from itertools import groupby, pairwise

import numpy as np

from tigon_models.attributes import Field, field_numbers
from tigon_models.engines.base import HistoryBatch
from tigon_models.networks.gaps import START, UNKNOWN

COMPARISONS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}


def passes(attributes, conditions):
    return all(_holds(_members(attributes.get(name)), want) for name, want in conditions.items())


def _members(value):
    if isinstance(value, list):
        return [member for each in value for member in _members(each)]
    if isinstance(value, str):
        return [value, *value.split(" > ")]
    return [] if value is None else [value]


def _holds(members, wanted):
    if not isinstance(wanted, dict):
        choices = wanted if isinstance(wanted, list) else [wanted]
        return any(
            (member == choice and isinstance(member, bool) == isinstance(choice, bool))
            or (type(choice) in (int, float) and member == f"{choice:g}")
            for member in members
            for choice in choices
        )
    if "not" in wanted and _holds(members, wanted["not"]):
        return False
    bounds = [(COMPARISONS[name], bound) for name, bound in wanted.items() if name != "not"]
    numbers = [member for member in members if type(member) in (int, float)]
    return not bounds or any(all(test(n, bound) for test, bound in bounds) for n in numbers)


class PlainCatalogue:
    """A bundle's items and a dictionary of records. It borrows a ranker's network and encoder."""

    def __init__(self, ranker):
        self._ranker, self._manifest = ranker, ranker.bundle.manifest
        bundle = ranker.bundle
        item_ids = bundle.document("item_ids")
        self.warm = item_ids[: self._manifest.warm_count]
        self.bundled = {item_id: ranker.catalogue.bundled(item_id) for item_id in item_ids}
        self.records = {}
        vectors = bundle.array("directions") * bundle.array("lengths")[:, None]
        self._vectors = dict(zip(item_ids, vectors, strict=True))
        self._fields = [Field(**field) for field in bundle.document("fields")]

    def items(self):
        """Return the attributes of every item that exists."""
        items = dict(self.bundled)
        for item_id, record in self.records.items():
            base = items.pop(item_id, None) if record.registered_at is None else {}
            if record.deleted or base is None:
                items.pop(item_id, None)
            else:
                merged = base | record.attributes
                items[item_id] = {name: v for name, v in merged.items() if v is not None}
        return items

    def eligible(self, selection, unwanted=()):
        ranks_cold = self._manifest.network.dense_head and selection.max_new_share > 0
        return {
            item_id
            for item_id, attributes in self.items().items()
            if not (item_id in self.records and self.records[item_id].hidden)
            and item_id not in (*selection.exclude, *unwanted)
            and (selection.candidates is None or item_id in selection.candidates)
            and passes(attributes, selection.filter or {})
            and (ranks_cold or item_id in self.warm)
        }

    def vector(self, item_id):
        embedder, attributes = self._ranker.embedder, self.items()[item_id]
        same_text = embedder.text(attributes) == embedder.text(self.bundled.get(item_id, {}))
        if item_id in self.warm or (item_id in self.bundled and same_text):
            return self._vectors[item_id]
        content = embedder.embed([attributes]), field_numbers([attributes], self._fields)
        return self._ranker.engine.project(*content)[0][0]

    def encode(self, query):
        items = self.items()
        events = [e for e in zip(query.item_ids, query.timestamps, strict=True) if e[0] in items]
        visits = self._visits(events)[-self._manifest.dimensions.history :]
        times = [time for time, _ in visits]

        def token(earlier, later):
            return self._manifest.gaps.between(np.array([earlier]), np.array([later]))[0]

        histories = HistoryBatch(
            vectors=np.array([[self._pooled(lines) for _, lines in visits]]),
            codes=np.array([[self._ranker.catalogue.get(ids[0]).semantic_id for _, ids in visits]]),
            gaps=np.array([[START, *(token(*pair) for pair in pairwise(times))]]),
            segments=np.ones((1, len(visits)), dtype=np.int64),
            request=np.array([UNKNOWN if query.now is None else token(times[-1], query.now)]),
        )
        return self._ranker.engine.encode(histories)

    def _visits(self, events):
        """Return each position's time and items. Lines of a basket go by their rows."""
        if self._manifest.events.ties == "basket":
            events = sorted(events, key=lambda event: self._ranker.catalogue.rows_of(event[:1])[0])
        events = sorted(events, key=lambda event: event[1])
        if self._manifest.events.ties == "basket" and self._manifest.dimensions.pools_visits:
            by_time = groupby(events, key=lambda event: event[1])
            return [(time, [item_id for item_id, _ in lines]) for time, lines in by_time]
        return [(time, [item_id]) for item_id, time in events]

    def _pooled(self, item_ids):
        return (sum(map(self.vector, item_ids)) / len(item_ids) ** 0.5).astype(np.float32)

    def dense_scores(self, target, item_ids):
        """Cosine over temperature."""
        scale = np.linalg.norm(target) * self._manifest.network.temperature
        vectors = {item_id: self.vector(item_id) for item_id in item_ids}
        return {key: float(v @ target / np.linalg.norm(v) / scale) for key, v in vectors.items()}

    def log_probabilities(self, encoding):
        scores = self._ranker.engine.score(encoding, np.arange(len(self.warm))[None])[0]
        return dict(zip(self.warm, scores.tolist(), strict=True))
