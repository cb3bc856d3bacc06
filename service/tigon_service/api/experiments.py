"""Starts and stops experiments, for the routes, the commands and `tigon.Recommender` alike."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.experiment import (
    SHARE,
    Experiment,
    ExperimentConflict,
    start_experiment,
    stop_experiment,
)
from tigon_models.bundle.manifest import modes_of
from tigon_models.errors import BundleError, RequestError
from tigon_models.ranker import Ranker
from tigon_service.api.bodies import first_errors
from tigon_service.api.placements import build_placement_schemas, check_name, check_rules
from tigon_service.api.schemas import MAX_PLACEMENT_LENGTH, build_schemas
from tigon_service.placements.placement import ALL
from tigon_service.placements.store import Placements
from tigon_service.results.tables import OWN_PLACEMENTS
from tigon_service.settings import Settings

_CLOSED = ConfigDict(extra="forbid")
_Name = Annotated[str, Field(min_length=1, max_length=MAX_PLACEMENT_LENGTH)]


@with_config(_CLOSED)
class ExperimentStart(TypedDict, total=False):
    """Needs exactly one of `version`, `holdout`, `popular` and `rules`."""

    version: Annotated[_Name | None, Field(description="The variant gets this version's lists.")]
    holdout: Annotated[bool | None, Field(description="The variant gets no lists.")]
    popular: Annotated[bool | None, Field(description="The variant gets bestsellers.")]
    rules: Annotated[
        dict[str, Any] | None, Field(description="In place of the placement's stored rules.")
    ]
    placement: Annotated[_Name | None, Field(description="By default, the whole site.")]
    share: Annotated[float | None, Field(description="The variant's share of users: 0.1.")]


@with_config(_CLOSED)
class ExperimentStop(TypedDict, total=False):
    promote: Annotated[bool | None, Field(description="Give everyone the version or the rules.")]
    id: Annotated[_Name | None, Field(description="Refuse, unless this is the running one.")]


START, STOP = TypeAdapter(ExperimentStart), TypeAdapter(ExperimentStop)


class Version(TypedDict):
    version: str
    created_at: Annotated[float, Field(description="In Unix seconds.")]
    recipe: str


class Versions(TypedDict):
    current: str
    versions: Annotated[list[Version], Field(description="The others, newest first.")]


def start(
    settings: Settings, fields: Mapping[str, object], ranker: Callable[[], Ranker]
) -> tuple[Experiment, list[str]]:
    """Return the experiment, and warnings. Only rules need the ranker, to be checked by it."""
    try:
        body = START.validate_python(fields)
    except ValidationError as error:
        raise first_errors(error) from None
    placement, rules, share = body.get("placement"), body.get("rules"), body.get("share")
    if placement in OWN_PLACEMENTS:
        raise RequestError("placement: the dashboard's own lists take no part in an experiment")
    warnings: list[str] = []
    if rules is not None:
        check_name(placement or ALL, "placement")
        schemas = build_placement_schemas(build_schemas(settings), settings)
        rules, warnings = check_rules(rules, schemas, ranker())
    with _writing(settings):
        experiment = start_experiment(
            settings.model_dir,
            body.get("version"),
            SHARE if share is None else share,
            holdout=bool(body.get("holdout")),
            popular=bool(body.get("popular")),
            rules=rules,
            placement=None if placement == ALL else placement,
        )
    return experiment, warnings + _refusals(settings, experiment)


def stop(
    settings: Settings,
    placements: Callable[[], Placements],
    *,
    promote: bool,
    only: str | None = None,
) -> Experiment:
    with _writing(settings):
        return stop_experiment(
            settings.model_dir,
            promote=promote,
            only=only,
            keep_rules=lambda name, rules: placements().set_rules(name, rules),
        )


def testable_versions(settings: Settings) -> Versions:
    directory = ModelDirectory(settings.model_dir)
    found: Versions = {"current": directory.current(), "versions": []}
    for name in reversed(directory.versions()):
        with suppress(BundleError):  # a damaged one can't be tested
            manifest = directory.peek(name).manifest
            if name != found["current"]:
                found["versions"].append(
                    {"version": name, "created_at": manifest.created_at, "recipe": manifest.recipe}
                )
    return found


def _refusals(settings: Settings, experiment: Experiment) -> list[str]:
    """Warn of requests that only a tested version would refuse, which skews the split."""
    if experiment.variant is None:
        return []
    peek = ModelDirectory(settings.model_dir).peek
    control, variant = peek(experiment.control).manifest, peek(experiment.variant).manifest
    refused = {
        "mode": set[str](modes_of(control.network)) - set(modes_of(variant.network)),
        "predict": set(control.events.types) - set(variant.events.types),
    }
    return [
        f"the variant refuses requests whose `{field}` is {', '.join(sorted(lacking))}"
        for field, lacking in refused.items()
        if lacking
    ]


@contextmanager
def _writing(settings: Settings) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ExperimentConflict(
            f"the model directory {settings.model_dir} can't be changed from here "
            f"({error.strerror}): make it writable, or run `tigon experiment` where it is"
        ) from error
