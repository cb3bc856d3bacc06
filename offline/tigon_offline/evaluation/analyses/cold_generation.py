"""LIGER's Figure 4: could the generator produce a cold target, if it were allowed to?

Serving's trie holds only warm items, and a network may renormalise over its branches; either
would settle the question in advance. Here the trie holds every item, and the softmax every code.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count, islice

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from tigon_models.arrays import Floats, Ints
from tigon_models.engines.base import LOWEST_LOG_PROBABILITY, WEIGHTS_FILE, Encoding, HistoryBatch
from tigon_models.engines.pytorch import TorchEngine
from tigon_models.networks.backbones import build_network
from tigon_models.networks.base import Encoded, Histories, Network
from tigon_models.networks.generator import Generator
from tigon_models.ranker import Ranker
from tigon_models.ranking.history import read_history
from tigon_models.ranking.network_input import network_input
from tigon_models.semantic_ids.trie import fit_widths
from tigon_offline.evaluation.evaluation_set import KINDS, UNKNOWN, EvaluationSet, QuerySettings
from tigon_offline.evaluation.intervals import Estimate, mean_interval
from tigon_offline.evaluation.results import ColdGeneration, NotApplicable, Reach
from tigon_offline.runtime.progress import Advance

BEAMS = (10, 20, 40, 80)
BATCH = 32
TOLERANCE = 1e-4  # between the beam's sums and teacher forcing's


class Unmasked(Network):
    """Another network, with log-probabilities over all of a level's codes."""

    restricts_softmax = False

    def __init__(self, inner: Network) -> None:
        super().__init__(inner.config, inner.dimensions)
        self.inner = inner

    def encode(self, histories: Histories, every_position: bool = False) -> Encoded:
        return self.inner.encode(histories, every_position)

    def decoding_context(self, memory: Tensor, memory_bias: Tensor) -> list[Tensor]:
        return self.inner.decoding_context(memory, memory_bias)

    def next_code_logits(
        self, context: list[Tensor], cache: list[Tensor], level: int, codes: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        logits, cache = self.inner.next_code_logits(context, cache, level, codes)
        return logits.log_softmax(dim=-1) if self.inner.restricts_softmax else logits, cache


class OpenSearch:
    """Beam search over the distinct rows of `codes`: whole semantic IDs, or their prefixes."""

    def __init__(self, network: Unmasked, codes: Ints) -> None:
        distinct, self._leaves = np.unique(codes, axis=0, return_inverse=True)
        generator = Generator(network, distinct)
        self.engine = TorchEngine(generator)
        self._nodes = [len(level.code) for level in generator.levels]
        self._fanouts = [level.fanout for level in generator.levels]

    def measure(self, encoding: Encoding, rows: Ints) -> Floats:
        """Return each row's log-probability, then each beam's lowest: [batch, 1 + BEAMS]."""
        columns = [self.engine.score(encoding, self._leaves[rows, None])[:, 0]]
        for beam in BEAMS:
            widths = fit_widths([beam] * len(self._nodes), self._nodes, self._fanouts)
            scores = self.engine.generate(encoding, widths)[1]
            columns.append(scores.min(axis=1, where=scores > LOWEST_LOG_PROBABILITY, initial=0))
        return np.stack(columns, axis=1)


def open_network(ranker: Ranker) -> Unmasked:
    manifest = ranker.bundle.manifest
    network = build_network(manifest.network, manifest.dimensions)
    network.load_state_dict(load_file(ranker.bundle.path / WEIGHTS_FILE))
    return Unmasked(network)


def with_free_last_codes(codes: Ints, warm_count: int) -> Ints:
    """Give each cold item the lowest last code that no warm item with its prefix has.

    Serving's reserved code is never a training target, so it would be unlikely for that alone.
    """
    taken: dict[tuple[int, ...], set[int]] = defaultdict(set)
    for *prefix, last in codes[:warm_count].tolist():
        taken[tuple(prefix)].add(last)
    codes = codes.copy()
    for row, prefix in enumerate(codes[warm_count:, :-1].tolist(), start=warm_count):
        codes[row, -1] = next(code for code in count() if code not in taken[tuple(prefix)])
    return codes


def cold_generation(
    cold: EvaluationSet,
    warm: EvaluationSet,
    settings: QuerySettings,
    threads: int,
    advance: Advance,
) -> ColdGeneration | NotApplicable:
    """The warm targets are the control."""
    ranker, catalogue = cold.ranker, cold.ranker.catalogue
    if not ranker.bundle.manifest.network.sid_head:
        return NotApplicable("this model has no SID head, so it generates nothing")
    cold, warm = _with_known_history(cold), _with_known_history(warm)
    if not len(cold.cases):
        return NotApplicable(
            "no target is cold; train with --set split.hidden_items=0.05 and evaluate with --items"
        )
    torch.set_num_threads(threads)
    network = open_network(ranker)
    codes = catalogue.codes.take(np.arange(len(catalogue.item_ids)))
    items = OpenSearch(network, with_free_last_codes(codes, catalogue.warm_count))
    prefixes = OpenSearch(network, codes[:, :-1])

    def measure(evaluation_set: EvaluationSet, *searches: OpenSearch) -> list[Floats]:
        blocks = []
        for histories, rows in _batches(evaluation_set, settings):
            encoding = items.engine.encode(histories)
            blocks.append([search.measure(encoding, rows) for search in searches])
        return [np.concatenate(each) for each in zip(*blocks, strict=True)]

    whole, prefix = measure(cold, items, prefixes)
    advance(len(cold.cases) / (len(cold.cases) + len(warm.cases)))
    control = measure(warm, items)
    reach = [
        Reach(
            beam,
            _reached(whole, column, cold),
            _reached(prefix, column, cold),
            _reached(control[0], column, warm) if control else None,
        )
        for column, beam in enumerate(BEAMS, start=1)
    ]
    return ColdGeneration(
        cold_targets=len(cold.cases),
        warm_targets=len(warm.cases),
        trained_with_mask=network.inner.restricts_softmax,
        reach=reach,
        log_probabilities=whole[:, 0].tolist(),
        prefix_log_probabilities=prefix[:, 0].tolist(),
        thresholds=whole[:, 1].tolist(),
    )


def _with_known_history(evaluation_set: EvaluationSet) -> EvaluationSet:
    known = evaluation_set.item_kinds[evaluation_set.cases.dataset.log.items] != KINDS.index(
        UNKNOWN
    )
    return evaluation_set.take(
        np.array([known[each].any() for each in evaluation_set.cases.histories()], np.bool_)
    )


def _batches(
    evaluation_set: EvaluationSet, settings: QuerySettings
) -> Iterator[tuple[HistoryBatch, Ints]]:
    """Yield the network's input, built as the ranker builds it, and the targets' rows."""
    model = evaluation_set.ranker.model
    rows, queries = (
        model.catalogue.rows_of(evaluation_set.cases.target_ids),
        settings.queries(evaluation_set.cases),
    )
    for start in range(0, len(rows), BATCH):
        histories = [read_history(query, model) for query in islice(queries, BATCH)]
        yield network_input(histories, model), rows[start : start + BATCH]


def _reached(measured: Floats, column: int, evaluation_set: EvaluationSet) -> Estimate:
    reached = measured[:, 0] >= measured[:, column] - TOLERANCE
    return mean_interval(reached.astype(np.float64), evaluation_set.cases.users)
