"""The version that an update starts from, and whether the settings and the log suit it."""

from collections.abc import Iterator
from typing import Any

from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.files import Bundle
from tigon_models.counts.trends import Trends
from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.config.schema import Config
from tigon_offline.data.dataset import Dataset

# The settings that a version's weights, semantic IDs or re-ranker depend on.
_FIXED = ("recipe", "history", "gap_edges", "text", "tokenizer", "network", "ranking")
_FIXED_IN_RANKING = ("mode", "without", "exclude_seen", "level_widths")
# The others say how to parse one file, or belong to one run.
_INHERITED_INPUT = (
    *("ties", "event_types", "missing_ids", "real_ids", "ignore_columns"),
    *("ratings", "group_column", "excluded_items"),
)
_OF_ONE_RUN = ("device", "threads", "max_minutes")
MIN_KNOWN_SHARE = 0.5  # of the version's events; retention and erasure take some away


class FullRunNeeded(InputError):
    """The current version can't be updated."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"--update: {cause}, so a full run is needed: train without --update")
        self.cause = cause


class TooFewNewEvents(InputError):
    """There is nothing to do yet."""


def inherited_settings(parent: Bundle) -> dict[str, Any]:
    """Return the settings that later runs take over, unless they are given others."""
    settings = dict(parent.document("training")["config"])
    for name in _OF_ONE_RUN:
        del settings[name]
    given = settings["input"]
    settings["input"] = {name: given[name] for name in _INHERITED_INPUT if name in given}
    settings["split"] = settings["split"] | {"kind": "none", "hidden_items": 0.0}
    return settings


def with_input_of(version: Bundle, config: Config) -> Config:
    """Take over what a version left out of its log and how it read it, unless told otherwise."""
    given = config.input.model_dump(exclude_unset=True)
    options = InputOptions.from_settings(inherited_settings(version)["input"] | given)
    return config.model_copy(update={"input": options})


def open_parent(directory: ModelDirectory, dataset: Dataset, config: Config) -> Bundle:
    """Return the current version, or say why this run can't start from it."""
    if not directory.has_current():
        raise FullRunNeeded(f"{directory.path} has no current version to start from")
    parent = directory.open()
    manifest, name = parent.manifest, f"version {parent.version}"
    require_whole_log(parent, dataset)
    if parent.document("manifest")["format"] == 1:
        raise FullRunNeeded(f"{name} is of bundle format 1, whose re-ranker was never fitted")
    if manifest.recipe != "tigon" or manifest.network.backbone != "causal":
        raise FullRunNeeded(f"{name} is a paper's model ({manifest.recipe}), trained as published")
    if config.split.kind == "leave-one-out" or config.split.hidden_items:
        raise FullRunNeeded(f"{name} may have seen the events that this split holds out")
    if changes := list(_changed_settings(Config.from_settings(inherited_settings(parent)), config)):
        raise FullRunNeeded(f"the settings differ from those of {name} ({'; '.join(changes)})")
    if dataset.log.ties != manifest.events.ties:
        raise FullRunNeeded(
            f"{name} read ties as a {manifest.events.ties}, and this log's are a {dataset.log.ties}"
        )
    return parent


def log_end(parent: Bundle) -> int:
    """Return the time after which events are new to a version, as its live counts see it."""
    return Trends(parent.arrays("counts/trends")).latest


def require_whole_log(parent: Bundle, dataset: Dataset) -> None:
    """Refuse a log that would replace a version with one that knows much less."""
    trained_on = parent.manifest.trained_on
    log, known = dataset.log, dataset.catalogue.item_ids.is_in(parent.document("item_ids"))
    found = int(
        (known.to_numpy()[log.items] & (log.timestamps <= trained_on["last_timestamp"])).sum()
    )
    if found < MIN_KNOWN_SHARE * trained_on["events"]:
        raise InputError(
            f"version {parent.version} learned from {trained_on['events']:,} events, and this log "
            f"has {found:,} of that time and its items. Histories and counts need the old events "
            "too: give their files as well, or store them with `tigon events import`. To do "
            "without them, make a full run with --no-activate, and then activate it"
        )


def _changed_settings(old: Config, new: Config) -> Iterator[str]:
    before, after = (each.model_dump(mode="json", include=set(_FIXED)) for each in (old, new))
    if old.recipe != new.recipe:
        yield f"recipe was {old.recipe}"
        return
    for table, values in before.items():
        if not isinstance(values, dict):
            if values != after[table]:
                yield f"{table} was {values}"
            continue
        for key in _FIXED_IN_RANKING if table == "ranking" else values:
            if values[key] != after[table][key]:
                yield f"{table}.{key} was {values[key]}"
