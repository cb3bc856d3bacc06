"""Which model an evaluation scores, and how it is opened and described."""

from collections.abc import Mapping

from tigon_models.bundle.files import Bundle
from tigon_models.query import Query
from tigon_models.ranker import Ranker
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.held_out import later_targets
from tigon_offline.evaluation.options import EvaluationOptions
from tigon_offline.evaluation.results import ModelSummary
from tigon_offline.evaluation.scores import MODEL, OTHER


def scorable(bundle: Bundle, dataset: Dataset) -> Bundle:
    """A model that has learned the whole log can only be scored as it was before it did."""
    earlier = bundle.before_catch_up()
    return earlier if earlier and not later_targets(dataset, bundle)[1].any() else bundle


def open_ranker(bundle: Bundle, options: EvaluationOptions) -> Ranker:
    ranker = Ranker(bundle, engine=options.engine, device=options.device, threads=options.threads)
    # A mode that it can't serve is refused before any work is done.
    ranker.recommend(Query(item_ids=[], timestamps=[], mode=options.mode))
    return ranker


def name_of_other(bundles: Mapping[str, Bundle]) -> str:
    own, other = bundles[MODEL], bundles.get(OTHER, bundles[MODEL])
    if own.directory == other.directory:
        return f"version {other.version}"
    return "the other model"


def summarise(ranker: Ranker, options: EvaluationOptions, registered: int) -> ModelSummary:
    manifest = ranker.bundle.manifest
    return ModelSummary(
        directory=ranker.bundle.directory.rpartition("/")[2],
        version=ranker.bundle.version,
        recipe=manifest.recipe,
        mode=options.mode or manifest.defaults.mode,
        beam=options.beam or manifest.defaults.beam,
        engine=ranker.engine.name,
        device=ranker.engine.device,
        registered_items=registered,
        training_summary=Bundle(ranker.bundle.root).manifest.metrics["validation"].get("summary"),
    )
