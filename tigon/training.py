"""`tigon.train`."""

import time
from collections.abc import Mapping
from os import PathLike

from tigon.extras import require_training_extras
from tigon.store_dataset import read_store_dataset
from tigon_offline import pipeline
from tigon_offline.config.recipes import build_config
from tigon_offline.data.reading.load import TableSource, is_given, read_dataset
from tigon_offline.runtime.progress import Reporter


def train(
    events: TableSource | None = None,
    items: TableSource | None = None,
    *,
    out: str | PathLike[str],
    store: str | PathLike[str] | None = None,
    recipe: str | None = None,
    config: str | PathLike[str] | None = None,
    settings: Mapping[str, object] | None = None,
    split: str | None = None,
    max_minutes: float | None = None,
    seed: int | None = None,
    device: str | None = None,
    resume: bool = False,
    activate: bool = True,
    quiet: bool = False,
) -> pipeline.TrainingResult | None:
    """Train on paths or data frames, and add a version to the model directory `out`.

    With `store`, a URL or a SQLite file, its events and items are learned from too. Without
    `events`, the store is by default the one that serves `out`.

    `settings`, such as {"training.epochs": 5}, override the TOML file `config`, which overrides
    the recipe. Under `torchrun`, only the first process returns a result.
    """
    started = time.monotonic()
    require_training_extras()
    named = {
        "recipe": recipe,
        "split.kind": split,
        "max_minutes": max_minutes,
        "seed": seed,
        "device": device,
    }
    given = {name: value for name, value in named.items() if value is not None}
    chosen = build_config({**(settings or {}), **given}, config)
    reporter = Reporter(quiet=quiet)
    if store is None and is_given(events):
        dataset, report = read_dataset(events, items, chosen.input)
    else:
        dataset, report = read_store_dataset(
            events, items, chosen.input, model_dir=out, store=store
        )
    reporter.say(report.summary())
    return pipeline.train(
        dataset, out, chosen, resume=resume, activate=activate, reporter=reporter, started=started
    )
