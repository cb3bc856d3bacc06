"""`tigon.evaluate`."""

from collections.abc import Mapping
from contextlib import ExitStack
from os import PathLike
from pathlib import Path

from tigon.exports import refuse_overwriting, replacing
from tigon.extras import naming_missing_extras
from tigon.log_files import read_log
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.load import TableSource, is_given
from tigon_offline.evaluation import run
from tigon_offline.evaluation.options import EvaluationOptions
from tigon_offline.evaluation.results import Evaluation
from tigon_offline.runtime.progress import Reporter
from tigon_service.settings import read_settings


def evaluate(
    directory: str | PathLike[str],
    events: TableSource,
    items: TableSource | None = None,
    *,
    shown: TableSource | None = None,
    version: str | None = None,
    against: str | PathLike[str] | None = None,
    against_version: str | None = None,
    report: str | PathLike[str] | None = None,
    lists: str | PathLike[str] | None = None,
    input_settings: Mapping[str, object] | None = None,
    quiet: bool = False,
    **options: object,
) -> Evaluation:
    """Score a version on those events, from paths or data frames, that it did not train on.

    Items of the catalogue that the model lacks are registered first. `options` are the fields of
    `EvaluationOptions`, such as replay=True or max_targets=1000. `against_version` alone names
    another version in `directory`. With `shown`, the site's lists are re-ranked and scored instead.
    """
    chosen = EvaluationOptions.from_settings(options)
    reading = InputOptions.from_settings(dict(input_settings or {}))
    for flag, path in (("--report", report), ("--lists", lists)):
        if path is not None and (Path(path).is_dir() or not Path(path).parent.is_dir()):
            raise InputError(f"{flag} {path}: must be a file in a folder that exists")
        if path is not None:
            refuse_overwriting(flag, Path(path), events, items, shown)
    bundle = ModelDirectory(directory).open(version)
    # Leaving one out is the papers' protocol, whose figures lack the time of the request.
    is_published = bundle.manifest.trained_on["split"]["kind"] == "leave-one-out"
    if as_served := not (chosen.names_protocol or is_published):
        chosen = chosen.model_copy(update={"now": "given"})
    if report and not chosen.replay and not is_given(shown):
        chosen = chosen.model_copy(update={"analyses": True})
    compares = against is not None or against_version is not None
    other = ModelDirectory(against or directory).open(against_version) if compares else None

    reporter = Reporter(quiet=quiet)
    serving = read_settings(model_dir=directory)
    kinds = bundle.manifest.events.kinds
    dataset, understood = read_log(events, items, reading, serving, kinds, shown=shown)
    reporter.say(understood.summary())
    with naming_missing_extras(), ExitStack() as stack:
        file = None
        if lists:  # it holds users' histories
            draft = stack.enter_context(replacing(Path(lists)))
            file = stack.enter_context(draft.open("w", encoding="utf-8"))
        evaluation = run.evaluate(
            bundle,
            dataset,
            chosen,
            listed_items=understood.listed_items,
            as_served=as_served,
            against=other,
            lists=file,
            reporter=reporter,
        )
        if report:
            from tigon_offline.evaluation.report.page import as_html

            Path(report).write_text(as_html(evaluation, bundle.document("training")), "utf-8")
    return evaluation
