"""`tigon.train`."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike, fspath

from tigon import known_users
from tigon.extras import require_training_extras
from tigon.inherited import with_inherited
from tigon.log_files import erasure_times, read_log
from tigon.store_dataset import bundled_catalogue, read_store_dataset
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.pruning import check_keep, prune_versions
from tigon_models.errors import InputError
from tigon_offline import pipeline
from tigon_offline.config.recipes import build_config
from tigon_offline.data.reading.load import TableSource, is_given
from tigon_offline.runtime.progress import Reporter
from tigon_offline.updating.parent import (
    FullRunNeeded,
    TooFewNewEvents,
    inherited_settings,
    require_whole_log,
    with_input_of,
)
from tigon_offline.updating.plan import UpdateRequest
from tigon_service.settings import read_settings


def train(
    events: TableSource | None = None,
    items: TableSource | None = None,
    *,
    out: str | PathLike[str],
    shown: TableSource | None = None,
    store: str | PathLike[str] | None = None,
    recipe: str | None = None,
    size: str | None = None,
    config: str | PathLike[str] | None = None,
    settings: Mapping[str, object] | None = None,
    split: str | None = None,
    max_minutes: float | None = None,
    seed: int | None = None,
    device: str | None = None,
    resume: bool = False,
    activate: bool = True,
    quiet: bool = False,
    update: bool = False,
    full_when_due: bool = False,
    keep: int | None = None,
    store_users: bool = True,
) -> pipeline.TrainingResult | None:
    """Train on paths or data frames, and add a version to the model directory `out`.

    `shown` holds the lists that the site showed: a user, a time and a list in each row.

    With `store`, a URL or a SQLite file, its events, lists and items are learned from too. Without
    `events`, the store is by default the one that serves `out`. Even with files alone, that
    store's erasures and merges apply.

    `settings`, such as {"training.epochs": 5}, override the TOML file `config`, which overrides
    the recipe. Under `torchrun`, only the first process returns a result.

    An `update` starts from the current version and its settings. With `full_when_due`, a full run
    takes its place where one is needed or due. `keep` prunes all but so many versions afterwards.

    With `store_users`, a run from files without a split adds their users' histories to the SQLite
    store that serves `out`.
    """
    started = time.monotonic()
    require_training_extras()
    named = {
        "recipe": recipe,
        "size": size,
        "split.kind": split,
        "max_minutes": max_minutes,
        "seed": seed,
        "device": device,
    }
    given = {name: value for name, value in named.items() if value is not None}
    if update and resume:
        raise InputError("--resume: an update is brief, so just run it again without this")
    if full_when_due and not update:
        raise InputError("--full-when-due: give --update too")
    if keep is not None:
        check_keep(keep)
    directory = ModelDirectory(out)
    current = directory.open() if update and directory.has_current() else None
    inherited = inherited_settings(current) if current else None
    chosen = build_config({**(settings or {}), **given}, config, inherited)
    # The store's events mean what they meant to the version that served them.
    served = None if store is None and is_given(events) else directory.open_if_whole()
    chosen = with_input_of(served, chosen) if served else chosen
    reporter = Reporter(quiet=quiet)
    serving = read_settings(model_dir=out, store=store and fspath(store))
    named_kinds = serving.event_kinds | chosen.input.event_kinds
    options = chosen.input.model_copy(update={"event_kinds": named_kinds})
    is_whole, trained_on = chosen.split.kind == "none", {}
    if store is None and is_given(events):
        if current and not is_given(items):
            items, options = bundled_catalogue(current, options)
        kinds = current.manifest.events.kinds if current else None
        with reporter.stage("Reading", transient=True) as advance:
            dataset, report = read_log(
                events, items, options, serving, kinds, shown=shown, advance=advance
            )
    else:
        kinds = served.manifest.events.kinds if served else None
        with reporter.stage("Reading", transient=True) as advance:
            dataset, report, reach = read_store_dataset(
                events,
                items,
                options,
                model_dir=out,
                store=store,
                model_kinds=kinds,
                shown=shown,
                advance=advance,
            )
        if is_whole:  # else the model lacks the held-out events, wherever they are
            trained_on = {"store": reach}
        if served and activate and not update:
            require_whole_log(served, dataset)
    erased_at = erasure_times(serving) if update else []
    reporter.say(report.summary())
    dataset = with_inherited(dataset, serving)
    run = partial(
        pipeline.train,
        dataset,
        out,
        chosen,
        resume=resume,
        activate=activate,
        reporter=reporter,
        trained_on=trained_on,
    )
    request = UpdateRequest(erased_at, full_when_due) if update else None
    result = run(started=started, update=request)
    if request and result and current and result.updated_from is None and result.verdict.failed:
        reporter.say("The full run failed its checks, so the current version is updated instead.")
        with suppress(FullRunNeeded, TooFewNewEvents):
            result = run(update=replace(request, full_when_due=False))
    if result and store_users and is_whole and store is None and is_given(events):
        manifest = directory.peek(result.version).manifest
        with reporter.stage("Storing users", transient=True) as advance:
            outcome = known_users.store_users(events, options, out, manifest, advance)
        reporter.say(outcome)
    if result and keep is not None and (removed := prune_versions(out, keep)):
        reporter.say(f"Removed {', '.join(removed)}.")
    return result
