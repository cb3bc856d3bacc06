"""What a reader must know before trusting an evaluation's figures."""

from collections.abc import Iterator

import numpy as np

from tigon_models.bundle.files import Bundle
from tigon_offline.evaluation.evaluation_set import COLD, KINDS, NEW, UNKNOWN, EvaluationSet
from tigon_offline.evaluation.options import EvaluationOptions


def describe_events(evaluation_set: EvaluationSet) -> str:
    later = int(evaluation_set.later[evaluation_set.unseen].sum())
    mixed = 0 < later < len(evaluation_set.unseen)
    return evaluation_set.description + (f", and {later:,} later events" if mixed else "")


def bundle_notes(bundle: Bundle) -> Iterator[str]:
    if bundle.path != bundle.root:
        yield (
            "The served model has learned every event of this log, so these figures are those of "
            "the same model before it caught up on the targets. To score the served model itself, "
            "give newer events or train with --split."
        )


def model_notes(
    evaluation_set: EvaluationSet, options: EvaluationOptions, refused_items: int
) -> Iterator[str]:
    cases, network = evaluation_set.cases, evaluation_set.ranker.bundle.manifest.network
    yield from bundle_notes(evaluation_set.ranker.bundle)
    if (
        evaluation_set.trained_on["split"]["kind"] == "none"
        and not evaluation_set.later[cases.targets].all()
    ):
        yield (
            "These targets are the validation sample. Training used them to stop and to fit the "
            "re-ranker, so the figures are optimistic: for a test, give newer events or train "
            "with --split."
        )
    if refused_items:
        yield (
            f"Items not registered, for want of an embedding of "
            f"{evaluation_set.ranker.embedder.width} numbers: {refused_items:,}."
        )
    if unknown := int(evaluation_set.groups[UNKNOWN].sum()):
        yield (
            f"Targets that the model doesn't know, counted as misses: {unknown:,}. "
            "With --items, those that the catalogue lists are registered."
        )
    known = evaluation_set.item_kinds[cases.dataset.log.items] != KINDS.index(UNKNOWN)
    if fallbacks := sum(not known[events].any() for events in cases.histories()):
        yield f"Histories with no known item, answered with popular items: {fallbacks:,}."
    if not network.dense_head and (evaluation_set.groups[COLD] | evaluation_set.groups[NEW]).any():
        yield "Without a dense head, cold and new items can't be ranked."
    if options.now == "given" and not network.request_time:
        yield "The network has no request-time token, so it ignores `now`."


def log_notes(evaluation_set: EvaluationSet, options: EvaluationOptions) -> Iterator[str]:
    cases = evaluation_set.cases
    found, expected = (
        int(np.count_nonzero(evaluation_set.training_events)),
        evaluation_set.trained_on["events"],
    )
    if not len(evaluation_set.training_log):
        yield "The log has none of the model's training events, so no baseline can be fitted."
    elif found != expected:
        yield (
            f"The log has {found:,} training events where the model had {expected:,}, so histories "
            "and baselines differ from training's: give the same log and input flags."
        )
    if "removed" in options.seen_settings:
        items = cases.dataset.log.items
        pairs = zip(items[cases.targets], cases.histories(), strict=True)
        if repeats := sum(target in items[events] for target, events in pairs):
            yield f"Targets already in their history, misses with seen items removed: {repeats:,}."
