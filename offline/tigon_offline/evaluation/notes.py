"""What a reader must know before trusting a trial's figures."""

from collections.abc import Iterator

import numpy as np

from tigon_offline.evaluation.options import EvaluationOptions
from tigon_offline.evaluation.trial import COLD, KINDS, NEW, UNKNOWN, Trial


def describe_events(trial: Trial) -> str:
    later = int(trial.later[trial.unseen].sum())
    mixed = 0 < later < len(trial.unseen)
    return trial.description + (f", and {later:,} later events" if mixed else "")


def model_notes(trial: Trial, options: EvaluationOptions, refused_items: int) -> Iterator[str]:
    cases, network = trial.cases, trial.ranker.bundle.manifest.network
    if trial.trained_on["split"]["kind"] == "none" and not trial.later[cases.targets].all():
        yield (
            "These targets are the validation sample. Training used them to stop and to fit the "
            "fused score, so the figures are optimistic: for a test, give newer events or train "
            "with --split."
        )
    if refused_items:
        yield (
            f"Items not registered, for want of an embedding of {trial.ranker.embedder.width} "
            f"numbers: {refused_items:,}."
        )
    if unknown := int(trial.groups[UNKNOWN].sum()):
        yield (
            f"Targets that the model doesn't know, counted as misses: {unknown:,}. "
            "With --items, those that the catalogue lists are registered."
        )
    known = trial.item_kinds[cases.dataset.log.items] != KINDS.index(UNKNOWN)
    if fallbacks := sum(not known[events].any() for events in cases.histories()):
        yield f"Histories with no known item, answered with popular items: {fallbacks:,}."
    if not network.dense_head and (trial.groups[COLD] | trial.groups[NEW]).any():
        yield "Without a dense head, cold and new items can't be ranked."
    if options.now == "given" and not network.request_time:
        yield "The network has no request-time token, so it ignores `now`."


def log_notes(trial: Trial, options: EvaluationOptions) -> Iterator[str]:
    cases = trial.cases
    found, expected = int(np.count_nonzero(trial.training_events)), trial.trained_on["events"]
    if not len(trial.training_log):
        yield "The log has none of the model's training events, so no baseline can be fitted."
    elif found != expected:
        yield (
            f"The log has {found:,} training events where the model had {expected:,}, so histories "
            "and baselines differ from training's: give the same log and input flags."
        )
    if "removed" in options.seen_settings:
        items = cases.dataset.log.items
        if repeats := sum(items[events.stop] in items[events] for events in cases.histories()):
            yield f"Targets already in their history, misses with seen items removed: {repeats:,}."
