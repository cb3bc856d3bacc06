"""`tigon.evaluate`."""

from collections.abc import Mapping
from contextlib import nullcontext
from os import PathLike
from pathlib import Path

from tigon.extras import naming_missing_extras
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.load import TableSource, read_dataset
from tigon_offline.evaluation import run
from tigon_offline.evaluation.options import EvaluationOptions
from tigon_offline.evaluation.results import Evaluation
from tigon_offline.runtime.progress import Reporter


def evaluate(
    directory: str | PathLike[str],
    events: TableSource,
    items: TableSource | None = None,
    *,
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
    another version in `directory`.
    """
    analyses = {"analyses": True} if report and not options.get("replay") else {}
    chosen = EvaluationOptions.from_settings(options | analyses)
    reading = InputOptions.from_settings(dict(input_settings or {}))
    for flag, path in (("--report", report), ("--lists", lists)):
        if path is not None and (Path(path).is_dir() or not Path(path).parent.is_dir()):
            raise InputError(f"{flag} {path}: must be a file in a folder that exists")
    bundle = ModelDirectory(directory).open(version)
    compares = against is not None or against_version is not None
    other = ModelDirectory(against or directory).open(against_version) if compares else None

    reporter = Reporter(quiet=quiet)
    dataset, understood = read_dataset(events, items, reading)
    reporter.say(understood.summary())
    opened = Path(lists).open("w", encoding="utf-8") if lists else nullcontext()  # noqa: SIM115
    with naming_missing_extras(), opened as file:
        evaluation = run.evaluate(
            bundle,
            dataset,
            chosen,
            listed_items=understood.listed_items,
            against=other,
            lists=file,
            reporter=reporter,
        )
        if report:
            from tigon_offline.evaluation.report.page import as_html

            Path(report).write_text(as_html(evaluation, bundle.document("training")), "utf-8")
    return evaluation
