"""A model directory's experiments: the running one in `experiment.json`, past ones in a folder."""

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from hashlib import blake2b
from os import PathLike
from pathlib import Path

from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.files import flush_to_disk
from tigon_models.errors import BundleError, InputError

FORMAT = 1
_RUNNING, _PAST = "experiment.json", "experiments"


@dataclass(frozen=True, kw_only=True, slots=True)
class Experiment:
    """An A/B test of `variant` against `control`, which was current when it started."""

    id: str  # random, and the salt of the split: each experiment draws its users afresh
    control: str
    variant: str
    share: float  # of users, for the variant
    started_at: float
    stopped_at: float | None = None
    promoted: bool = False
    replaced_by: str | None = None  # a third version, which ended it by becoming current

    def in_variant(self, user_id: str) -> bool:
        """The same for a user in every process, since nothing but the two IDs decides it."""
        text = user_id.encode(errors="surrogatepass")
        digest = blake2b(text, digest_size=8, key=self.id.encode()).digest()
        return int.from_bytes(digest, "big") < self.share * 2**64


def read_experiment(directory: str | PathLike[str]) -> Experiment | None:
    """Return the running experiment, if there is one."""
    latest = _latest(ModelDirectory(directory))
    return latest if latest and latest.stopped_at is None else None


def past_experiments(directory: str | PathLike[str]) -> list[Experiment]:
    """Return the stopped experiments, oldest first."""
    filed = map(_read, (Path(directory) / _PAST).glob("*.json"))
    found = {each.id: each for each in (_latest(ModelDirectory(directory)), *filed) if each}
    stopped = (each for each in found.values() if each.stopped_at is not None)
    return sorted(stopped, key=lambda experiment: experiment.started_at)


def experiment_ids(directory: str | PathLike[str]) -> set[str]:
    """Return the IDs of the running and the stopped experiments. A damaged file has none."""
    running = None
    with suppress(BundleError):
        running = _read(Path(directory) / _RUNNING)
    past = {path.stem for path in (Path(directory) / _PAST).glob("*.json")}
    return past | {running.id} if running else past


def start_experiment(directory: str | PathLike[str], variant: str, share: float) -> Experiment:
    models = ModelDirectory(directory)
    if not 0 < share < 1:
        raise InputError(f"--share: {share} is not between 0 and 1; 0.1 is a tenth of the users")
    models.current()
    with models.lock("experiment"):
        _file_if_ended(models)
        if running := read_experiment(directory):
            raise InputError(
                f"{running.variant} is already being tested against {running.control}: "
                "run `tigon experiment stop` first"
            )
        if variant == (control := models.current()):
            raise InputError(
                f"{variant} is the current version, which an experiment tests another against"
            )
        models.open(variant)
        experiment = Experiment(
            id=secrets.token_hex(4),
            control=control,
            variant=variant,
            share=share,
            started_at=time.time(),
        )
        _write(models.path / _RUNNING, experiment)
    return experiment


def stop_experiment(directory: str | PathLike[str], *, promote: bool = False) -> Experiment:
    models = ModelDirectory(directory)
    models.current()
    with models.lock("experiment"):
        if (running := read_experiment(directory)) is None:
            raise InputError(f"{models.path} has no running experiment")
        if promote:  # first, so that the variant's users are never sent back to the control
            models.activate(running.variant)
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
    """An experiment runs only while its control is current, however that came to change."""
    if (experiment := _read(models.path / _RUNNING)) is None:
        return None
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
    (models.path / _PAST).mkdir(exist_ok=True)
    _write(models.path / _PAST / f"{stopped.id}.json", stopped)
    (models.path / _RUNNING).unlink()
    flush_to_disk(models.path)


def _read(path: Path) -> Experiment | None:
    try:
        values = json.loads(path.read_bytes())
        if (found := values.pop("format")) != FORMAT:
            raise BundleError(f"{path} has format {found}: upgrade Tigon")
        experiment = Experiment(**values)
        if not 0 < experiment.share < 1 or len(bytes.fromhex(experiment.id)) != 4:
            raise ValueError("its share or its ID is not valid")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise BundleError(f"{path} is damaged ({error}): restore it, or delete it") from error
    return experiment


def _write(path: Path, experiment: Experiment) -> None:
    scratch = path.with_suffix(".new")
    scratch.write_text(json.dumps({"format": FORMAT} | asdict(experiment)) + "\n", "utf-8")
    flush_to_disk(scratch)
    scratch.replace(path)
    flush_to_disk(path.parent)
