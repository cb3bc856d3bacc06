"""One training run, from a data set to a new version in a model directory."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from tigon_models.buckets.urls import Location
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.experiment import ending_experiment, model_experiment
from tigon_models.bundle.files import Bundle, BundleWriter
from tigon_models.errors import BundleError
from tigon_offline.config.schema import Config
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.shown import all_lists
from tigon_offline.data.sufficiency import require_trainable
from tigon_offline.evaluation.gate import GateResult
from tigon_offline.export.version import Exporter
from tigon_offline.reranking.prior import unfitted_hybrid
from tigon_offline.runtime.checkpoints import Checkpoints
from tigon_offline.runtime.distributed import join_process_group, thread_counts, using_threads
from tigon_offline.runtime.precision import flushing_denormals
from tigon_offline.runtime.progress import Reporter
from tigon_offline.runtime.time_budget import TimeBudget
from tigon_offline.training.forecast import with_size_advice
from tigon_offline.training.preparation import Prepared, prepare
from tigon_offline.training.trainer import Trained, Trainer
from tigon_offline.updating.plan import UpdateRequest, plan_update

EXPORT_SECONDS, RERANKER_SECONDS, EXPORT_SECONDS_PER_ITEM = 25, 20, 3e-4


@dataclass(frozen=True)
class TrainingResult:
    directory: Location
    version: str
    activated: bool
    verdict: GateResult
    stopped_early: bool
    seconds: float
    kept_because: str | None = None  # why the current version stayed, if it was to be replaced
    updated_from: str | None = None  # None for a full run
    full_run_due: tuple[str, ...] = ()  # the reasons, after an update


def train(
    dataset: Dataset,
    out: str | os.PathLike[str],
    config: Config,
    *,
    resume: bool = False,
    activate: bool = True,
    reporter: Reporter | None = None,
    started: float | None = None,
    update: UpdateRequest | None = None,
    trained_on: Mapping[str, Any] | None = None,
) -> TrainingResult | None:
    """Add a version to a model directory. Under `torchrun`, only the main process has a result.

    `started`, from `time.monotonic`, is when `max_minutes` began to run. `trained_on` adds to
    what the manifest says of the data.
    """
    require_trainable(dataset)
    unfitted_hybrid(config.ranking.without)  # refuses a wrong name before the work
    budget = TimeBudget(config.max_minutes, started)
    directory = ModelDirectory(out)
    threads, training_threads = thread_counts(config.threads)
    torch.set_num_threads(threads)
    try:
        with (
            flushing_denormals(),
            join_process_group(config.device) as process_group,
            threadpool_limits(threads),
        ):
            reporter = reporter if reporter and process_group.is_main else Reporter(quiet=True)
            reporter.say(
                f"Recipe {config.recipe}, on {process_group.device.type} with {threads} threads."
            )
            identity = "update" if update else _run_identity(dataset, config)
            checkpoints = Checkpoints(directory.path, identity, process_group)
            with directory.training_lock() if process_group.is_main else nullcontext():
                if not resume:
                    checkpoints.clear()
                elif checkpoints.load("tokenizer") is None:
                    reporter.say("There is no checkpoint to resume, so this run starts afresh.")
                plan = update and plan_update(update, directory, dataset, config, threads, reporter)
                prepared = (
                    plan.prepared
                    if plan
                    else prepare(
                        dataset, config, threads, process_group, checkpoints, budget, reporter
                    )
                )
                prepared = replace(
                    prepared, trained_on={**prepared.trained_on, **(trained_on or {})}
                )
                reserve = EXPORT_SECONDS + EXPORT_SECONDS_PER_ITEM * len(prepared.catalogue)
                if config.default_mode == "hybrid":
                    reserve += RERANKER_SECONDS
                prepared_at = budget.elapsed
                with reporter.stage("Training") as advance, using_threads(training_threads):
                    advance = with_size_advice(advance, config, process_group.device.type, reporter)
                    seconds = budget.share_of_rest(1, reserve=reserve)
                    trained = Trainer(prepared, process_group, checkpoints).run(seconds, advance)
                if not process_group.is_main:
                    return None
                budget.resume_at(max(budget.elapsed, prepared_at + trained.state.seconds))
                with directory.staging() as writer:
                    current = None if plan else _usable_current(directory, reporter)
                    exporter = Exporter(prepared, threads, budget, current, all_lists(dataset))
                    gate = _export(exporter, writer, prepared, trained, budget, reporter)
                    version = directory.publish(writer)
                checkpoints.clear()
                kept_because = None
                if activate:
                    kept_because = _activate(directory, version, gate, is_update=bool(plan))
    except OSError as error:
        raise BundleError(
            f"can't write to {directory.path} ({error.strerror or error}); "
            "its current version, if it has one, is unchanged"
        ) from error
    return TrainingResult(
        directory.path,
        version,
        activated=activate and kept_because is None,
        verdict=gate,
        stopped_early=trained.state.stopped_early,
        seconds=budget.elapsed,
        kept_because=kept_because,
        updated_from=plan.lineage.parent if plan else None,
        full_run_due=plan.reasons_for_full_run(gate.ratio) if plan else (),
    )


def _usable_current(directory: ModelDirectory, reporter: Reporter) -> Bundle | None:
    """A full run is the remedy for a damaged version, so that must not stop it."""
    try:
        return directory.open() if directory.has_current() else None
    except BundleError as error:
        reporter.say(f"The new version is not compared with the current one: {error}.")
        return None


def _activate(
    directory: ModelDirectory, version: str, gate: GateResult, *, is_update: bool
) -> str | None:
    """Make a version current, or return why not."""
    with directory.lock("experiment"):
        if running := model_experiment(directory.path):
            return f"{running.variant} is under test; see `tigon experiment stop`"
        replaced = gate.replaced
        if gate.lost_to and not is_update and directory.has_current():
            return f"it lost to a simple count ({gate.lost_to[0]})"
        if gate.shown and gate.lost_on_lists and not is_update and directory.has_current():
            return f"it lost on shown lists to a simple count ({gate.shown.best_baseline})"
        if replaced and not replaced.passed:
            return f"it is worse than version {replaced.version}"
        if replaced and (current := directory.current()) != replaced.version:
            return f"version {current} was made current in the meantime"
        with ending_experiment(directory):
            directory.activate(version)
    return None


def _run_identity(dataset: Dataset, config: Config) -> str:
    digest = sha256(config.model_dump_json(exclude={"device", "threads"}).encode())
    log, catalogue = dataset.log, dataset.catalogue
    for array in (log.offsets, log.items, log.timestamps, catalogue.item_ids.hash().to_numpy()):
        digest.update(np.ascontiguousarray(array).data)
    for column in (log.visits, log.types, log.quantities, log.values, log.ratings, log.kinds):
        digest.update(b"" if column is None else column.tobytes())
    if catalogue.attributes.width:
        digest.update(catalogue.attributes.hash_rows().to_numpy().tobytes())
    if catalogue.exact is not None:
        digest.update(catalogue.exact.hash().to_numpy().tobytes())
    if catalogue.embeddings is not None:
        digest.update(catalogue.embeddings.sum(axis=1).tobytes())
    return digest.hexdigest()


def _export(
    exporter: Exporter,
    writer: BundleWriter,
    prepared: Prepared,
    trained: Trained,
    budget: TimeBudget,
    reporter: Reporter,
) -> GateResult:
    with reporter.stage("Exporting") as advance:
        gate = exporter.write(writer, trained, advance)
    record = {
        "config": prepared.config.model_dump(mode="json"),
        "tokenizer": prepared.tokenizer_statistics,
        "training": asdict(trained.state),
        "seconds": budget.elapsed,
    }
    writer.document("training", record)
    return gate
