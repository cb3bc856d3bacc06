"""A model directory's experiments: the running one in `experiment.json`, past ones in a folder."""

import json
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from hashlib import blake2b
from typing import Any, Literal, get_args

from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.storage.base import PAST_EXPERIMENTS, RUNNING_EXPERIMENT
from tigon_models.bundle.storage.urls import Directory
from tigon_models.errors import BundleError, InputError

FORMAT = 2
SHARE = 0.1
_SINCE_FORMAT_2 = "kind", "placement", "rules"

# What the variant's users get: another version, no list, bestsellers, or other rules.
ArmKind = Literal["model", "holdout", "popular", "rules"]


class ExperimentConflict(InputError):
    """What was asked doesn't go with the experiment that runs, or with there being none."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Experiment:
    """An A/B test against what is served otherwise. `control` was current when it started."""

    id: str  # random, and the salt of the split: each experiment draws its users afresh
    control: str
    variant: str | None  # a version, for the kind `model`
    share: float  # of users, for the variant
    started_at: float
    stopped_at: float | None = None
    promoted: bool = False
    replaced_by: str | None = None  # a third version, which ended it by becoming current
    kind: ArmKind = "model"
    placement: str | None = None  # None is the whole site
    rules: dict[str, Any] | None = None  # in place of the placement's stored rules
    format: int = FORMAT  # the one that it was started in

    @property
    def label(self) -> str:
        """What is being tested, for the middle of a sentence."""
        names = {"holdout": "a holdout", "popular": "bestsellers", "rules": "other rules"}
        return (self.variant or names[self.kind]) + self.where

    @property
    def where(self) -> str:
        return f" on {self.placement!r}" if self.placement else ""

    @property
    def can_be_promoted(self) -> bool:
        return self.kind in ("model", "rules")

    @property
    def promotion(self) -> str:
        """What promoting it does, or why that can't be done."""
        stopping = "Stop the experiment without promoting it"
        match self.kind:
            case "model":
                return f"Version {self.variant} becomes current, for every placement."
            case "rules":
                return f"The rules become the stored rules of {self.placement or 'all'!r}."
            case "holdout":
                return (
                    f"A holdout can't be promoted, since nobody would get a list. {stopping}, "
                    "and remove from your pages any slot that doesn't earn its place."
                )
            case "popular":
                return (
                    f"Bestsellers can't be promoted, since they are no model. {stopping}. To show "
                    'them to everyone, ask with `"history": []` and no `user_id`.'
                )

    def in_variant(self, user_id: str) -> bool:
        """The same for a user in every process, since nothing but the two IDs decides it."""
        text = user_id.encode(errors="surrogatepass")
        digest = blake2b(text, digest_size=8, key=self.id.encode()).digest()
        return int.from_bytes(digest, "big") < self.share * 2**64


def read_experiment(directory: Directory) -> Experiment | None:
    """Return the running experiment, if there is one."""
    latest = _latest(ModelDirectory(directory))
    return latest if latest and latest.stopped_at is None else None


def model_experiment(directory: Directory) -> Experiment | None:
    """Return the running experiment if it compares two versions, which must then stay."""
    running = read_experiment(directory)
    return running if running and running.kind == "model" else None


def last_experiment(directory: Directory) -> Experiment | None:
    """Return the running experiment, or else the one that was started last."""
    return read_experiment(directory) or next(reversed(past_experiments(directory)), None)


def past_experiments(directory: Directory) -> list[Experiment]:
    """Return the stopped experiments, oldest first."""
    models = ModelDirectory(directory)
    latest = _latest(models)  # first, since it may be filed meanwhile
    filed = (_read(models, _filed_as(each)) for each in _filed_ids(models))
    found = {each.id: each for each in (latest, *filed) if each}
    stopped = (each for each in found.values() if each.stopped_at is not None)
    return sorted(stopped, key=lambda experiment: experiment.started_at)


def experiment_ids(directory: Directory) -> set[str]:
    """Return the IDs of the running and the stopped experiments. A damaged file has none."""
    models, running = ModelDirectory(directory), None
    with suppress(BundleError):
        running = _read(models, RUNNING_EXPERIMENT)
    past = _filed_ids(models)
    return past | {running.id} if running else past


def start_experiment(
    directory: Directory,
    variant: str | None = None,
    share: float = SHARE,
    *,
    holdout: bool = False,
    popular: bool = False,
    rules: dict[str, Any] | None = None,
    placement: str | None = None,
) -> Experiment:
    """The caller has checked the rules and the placement's name."""
    models = ModelDirectory(directory)
    given = variant is not None, holdout, popular, rules is not None
    if sum(given) != 1:
        raise InputError("give exactly one thing to test: a version, holdout, popular or rules")
    if not 0 < share < 1:
        raise InputError(f"share: {share} is not between 0 and 1; 0.1 is a tenth of the users")
    models.current()
    with models.lock("experiment"):
        _file_if_ended(models)
        if running := read_experiment(directory):
            raise ExperimentConflict(
                f"something is already being tested ({running.label}): stop that experiment "
                "first, as with `tigon experiment stop`"
            )
        if variant == (control := models.current()):
            raise InputError(
                f"{variant} is the current version, which an experiment tests another against"
            )
        if variant is not None:
            models.open(variant)
        experiment = Experiment(
            id=secrets.token_hex(4),
            control=control,
            variant=variant,
            share=share,
            started_at=time.time(),
            kind=get_args(ArmKind)[given.index(True)],
            placement=placement,
            rules=rules,
        )
        _write(models, RUNNING_EXPERIMENT, experiment)
    return experiment


def stop_experiment(
    directory: Directory,
    *,
    promote: bool = False,
    only: str | None = None,
    keep_rules: Callable[[str, dict[str, Any]], object] | None = None,
) -> Experiment:
    """`only` is the ID that the running one must have. `keep_rules` stores a placement's."""
    models = ModelDirectory(directory)
    models.current()
    with models.lock("experiment"):
        if (running := read_experiment(directory)) is None:
            raise ExperimentConflict(f"{models.path} has no running experiment")
        if only not in (None, running.id):
            raise ExperimentConflict(f"id: another experiment is running now, of {running.label}")
        if promote:  # first, so that the variant's users are never sent back to the control
            if running.variant is not None:
                models.activate(running.variant)
            elif running.rules is not None and keep_rules is not None:
                keep_rules(running.placement or "all", running.rules)
            else:
                raise ExperimentConflict(running.promotion)
        stopped = replace(running, stopped_at=time.time(), promoted=promote)
        _file(models, stopped)
    return stopped


@contextmanager
def ending_experiment(models: ModelDirectory) -> Iterator[None]:
    """Surround a change of the current version, under the lock `experiment`.

    The experiment that it ends is filed, so that it doesn't resume if its control comes back.
    """
    _file_if_ended(models)
    yield
    _file_if_ended(models)


def _latest(models: ModelDirectory) -> Experiment | None:
    """A test of a version runs only while its control is current, however that came to change."""
    experiment = _read(models, RUNNING_EXPERIMENT)
    if experiment is None or experiment.kind != "model":
        return experiment
    try:
        current = models.current()
    except BundleError:
        return experiment
    if current == experiment.control:
        return experiment
    promoted = current == experiment.variant
    return replace(
        experiment,
        stopped_at=max(models.current_since(), experiment.started_at),
        promoted=promoted,
        replaced_by=None if promoted else current,
    )


def _file_if_ended(models: ModelDirectory) -> None:
    with suppress(BundleError):  # a damaged file must not stand in a rollback's way
        if (latest := _latest(models)) and latest.stopped_at is not None:
            _file(models, latest)


def _file(models: ModelDirectory, stopped: Experiment) -> None:
    _write(models, _filed_as(stopped.id), stopped)
    models.storage.delete(RUNNING_EXPERIMENT)


def _filed_as(experiment_id: str) -> str:
    return f"{PAST_EXPERIMENTS}/{experiment_id}.json"


def _filed_ids(models: ModelDirectory) -> set[str]:
    names = models.storage.names(PAST_EXPERIMENTS)
    return {name.removesuffix(".json") for name in names if name.endswith(".json")}


def _read(models: ModelDirectory, name: str) -> Experiment | None:
    path = f"{models.path}/{name}"
    try:
        if (contents := models.storage.read(name)) is None:
            return None
        values = json.loads(contents.data)
        if (found := values["format"]) not in (1, FORMAT):
            raise BundleError(f"{path} has format {found}: upgrade Tigon")
        experiment = Experiment(**values)
        if not 0 < experiment.share < 1 or len(bytes.fromhex(experiment.id)) != 4:
            raise ValueError("its share or its ID is not valid")
        if (
            (kind := experiment.kind) not in get_args(ArmKind)
            or isinstance(experiment.variant, str) != (kind == "model")
            or isinstance(experiment.rules, dict) != (kind == "rules")
        ):
            raise ValueError("its kind doesn't go with its variant or its rules")
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise BundleError(f"{path} is damaged ({error}): restore it, or delete it") from error
    return experiment


def _write(models: ModelDirectory, name: str, experiment: Experiment) -> None:
    later = _SINCE_FORMAT_2 if experiment.format == 1 else ()
    fields = {field: value for field, value in asdict(experiment).items() if field not in later}
    models.storage.write(name, f"{json.dumps(fields)}\n".encode())
