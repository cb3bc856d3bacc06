"""Turns a trained network into a version: exported, given its re-ranker, and put to the gate."""

import shutil
from dataclasses import asdict, replace

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from tigon_models.arrays import Floats, Ints, Mask
from tigon_models.bundle.files import EARLIER_FOLDER, Bundle, BundleWriter
from tigon_models.bundle.manifest import Manifest
from tigon_models.ranker import Ranker
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.held_out import describe_split
from tigon_offline.evaluation.evaluation_set import K
from tigon_offline.evaluation.gate import GateResult, Replaced, run_gate
from tigon_offline.evaluation.replay.visits import Visits
from tigon_offline.export.contents import write_catalogue, write_contents, write_encoder
from tigon_offline.export.counts import LogCounts, admit, write_baskets
from tigon_offline.export.shown import ShownExporter
from tigon_offline.reranking.hybrid import fit_hybrid
from tigon_offline.reranking.together import fit_together
from tigon_offline.runtime.progress import Advance
from tigon_offline.runtime.time_budget import TimeBudget
from tigon_offline.training.preparation import Prepared
from tigon_offline.training.trainer import Trained


class Exporter:
    """The re-ranker and the gate need events that the network has not seen, so they use the
    network from before it caught up. The served bundle has the final one, with that re-ranker."""

    def __init__(
        self,
        prepared: Prepared,
        threads: int,
        budget: TimeBudget,
        current: Bundle | None = None,
        lists: pl.DataFrame | None = None,
    ) -> None:
        self._current = current  # the version that a full run would replace
        self._prepared, self._threads, self._budget = prepared, threads, budget
        self._split = split = prepared.split
        self._item_ids = prepared.catalogue.item_ids.to_list()
        self._known = split.learned.copy()  # all but the test events
        self._known[np.isin(split.log.visit_starts, split.log.visit_starts[split.validation])] = (
            True
        )
        self._dataset = Dataset(split.log.keep(self._known), prepared.catalogue)
        self._validation = (self._known.cumsum() - 1)[split.validation]
        self._shown = ShownExporter(prepared, self._dataset, lists)
        self._admitted = admit(split.log, self._item_ids)
        self._update_counts: LogCounts | None = None

    def write(self, writer: BundleWriter, trained: Trained, advance: Advance) -> GateResult:
        prepared, earlier = self._prepared, trained.before_catch_up
        write_catalogue(writer, prepared)
        checked = BundleWriter(writer.path / EARLIER_FOLDER) if earlier else writer
        if earlier:
            shutil.copytree(writer.path, checked.path)
        write_encoder(writer, prepared)
        manifest = write_contents(checked, prepared, earlier or trained, self._threads)
        manifest = self._write_counts(checked, manifest, self._split.training)
        advance(0.2, "fitting the re-ranker")
        with threadpool_limits(1):
            manifest, unfitted = self._fit(checked, manifest)
            advance(0.7, "comparing with baselines")
            gate = self._gate(checked, manifest, unfitted)
        manifest = replace(manifest, metrics={"validation": asdict(gate), "k": K})
        if earlier:
            advance(0.85, "writing the final network")
            write_contents(writer, prepared, trained, self._threads)
            manifest = self._write_counts(writer, manifest, self._split.learned)
            for scorer in ("reranker", "together", "list_reranker"):
                writer.arrays(scorer, Bundle(checked.path).arrays(scorer))
            if prepared.config.split.kind != "none":  # `evaluate` has test events instead
                checked.remove()
        write_baskets(writer, self._split.log, self._split.learned, len(self._item_ids))
        writer.manifest(manifest)
        advance(1, "checked against PyTorch")
        return gate

    def _fit(self, writer: BundleWriter, manifest: Manifest) -> tuple[Manifest, Ints]:
        """Return the manifest, and the validation events that the re-ranker didn't take."""
        tail, log, unfitted = self._split.tail, self._dataset.log, self._validation
        if manifest.defaults.mode == "hybrid":
            # Without a tail, the gate needs some of these users for itself.
            taken = np.full(len(unfitted), bool(tail)) | (log.users_of(unfitted) % 3 > 0)
            visits, seed = Visits(self._dataset), self._prepared.config.seed
            refit = self._take_over_reranker(writer, manifest)
            questions = self._prepared.config.ranking.examples
            hybrid, arrays = fit_hybrid(
                self._open(writer),
                visits,
                unfitted[taken],
                tail,
                seed,
                self._budget,
                questions=questions,
                refit=refit,
            )
            hybrid = replace(hybrid, popular_half_life=manifest.hybrid.popular_half_life)
            writer.arrays("reranker", arrays)
            writer.manifest(manifest := replace(manifest, hybrid=hybrid))
            unfitted = unfitted[~taken]
            if tail:
                features, arrays = self._together(writer, visits, tail.start)
                writer.arrays("together", arrays)
                manifest = replace(manifest, together_features=features)
            writer.manifest(manifest)
            shown = self._shown.fit(writer, lambda: self._open(writer), self._budget)
            manifest = replace(manifest, shown=shown)
        writer.manifest(manifest)
        return manifest, unfitted

    def _take_over_reranker(self, writer: BundleWriter, manifest: Manifest) -> bool:
        """Give an update its parent's re-ranker, unless that had too little to be fitted on."""
        if (start := self._prepared.start) is None:
            return False
        if not len((arrays := start.parent.arrays("reranker"))["output"]):
            return False
        writer.arrays("reranker", arrays)
        writer.manifest(replace(manifest, hybrid=start.parent.manifest.hybrid))
        return True

    def _together(
        self, writer: BundleWriter, visits: Visits, since: int
    ) -> tuple[list[str], dict[str, Floats]]:
        """An update has too few new baskets to improve on its parent's scorer."""
        start, seed = self._prepared.start, self._prepared.config.seed
        if start and (features := start.parent.manifest.together_features):
            return list(features), start.parent.arrays("together")
        write_baskets(writer, self._split.log, self._split.training, len(self._item_ids))
        return fit_together(self._open(writer), visits, since, seed, self._budget.alarm(0.15))

    def _gate(self, writer: BundleWriter, manifest: Manifest, unfitted: Ints) -> GateResult:
        split, counted = self._split, self._split.training
        if split.tail:
            counted = self._known & (split.log.timestamps <= split.tail.gate)
            unfitted = np.flatnonzero(~counted[self._known])
            manifest = self._write_counts(writer, manifest, counted)
        if writer.path.name == EARLIER_FOLDER:
            trained_on = describe_split(
                replace(split, learned=counted), self._prepared.config.split
            )
            if split.tail:
                trained_on["last_timestamp"] = split.tail.gate
            writer.manifest(replace(manifest, trained_on=trained_on))
        replaced = None
        if start := self._prepared.start:
            parent = Ranker(start.parent, engine="onnx", device="cpu", threads=self._threads)
            replaced = Replaced(parent, start.since)
        elif self._current:
            replaced = Replaced.by_full_run(self._current, manifest, split, self._threads)
        gate = run_gate(
            self._open(writer),
            self._dataset,
            unfitted,
            counted[self._known],
            live=bool(split.tail),
            out_of_time=self._budget.alarm(0.5),
            replaced=replaced and replace(replaced, clicks=self._shown.clicks),
            most=self._prepared.config.ranking.gate_visits,
        )
        return self._shown.checked(gate, lambda: self._open(writer))

    def _write_counts(self, writer: BundleWriter, manifest: Manifest, events: Mask) -> Manifest:
        """An update adds its few later events. A full run chooses the half-lives again."""
        if counts := self._update_counts:
            counts.extend(events)
        else:
            counts = LogCounts(self._split.log, events, self._item_ids, self._admitted)
            self._update_counts = counts if self._prepared.start else None
        prepared = self._prepared
        most = prepared.config.ranking.context_values
        counts.write(writer, prepared.warm_count, prepared.impressions, most)
        self._shown.write_counts(writer, int(self._split.log.timestamps[events].max()))
        half_life = counts.best_half_life
        return replace(manifest, hybrid=replace(manifest.hybrid, popular_half_life=half_life))

    def _open(self, writer: BundleWriter) -> Ranker:
        return Ranker(Bundle(writer.path), engine="onnx", device="cpu", threads=self._threads)
