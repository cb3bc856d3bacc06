"""Decides between an update and a full run."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from tigon_models.bundle.directory import ModelDirectory
from tigon_offline.config.schema import Config
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.reading.findings import count_of
from tigon_offline.evaluation.intervals import Estimate
from tigon_offline.runtime.progress import Reporter
from tigon_offline.training.preparation import Prepared
from tigon_offline.updating.lineage import Lineage
from tigon_offline.updating.parent import FullRunNeeded, TooFewNewEvents, open_parent
from tigon_offline.updating.preparation import prepare_update


@dataclass(frozen=True)
class UpdateRequest:
    erased_at: Sequence[int] = ()  # when each of the store's erased users was
    full_when_due: bool = False


@dataclass(frozen=True)
class UpdatePlan:
    prepared: Prepared
    lineage: Lineage  # with this update
    new_types: Sequence[str]
    erased_at: Sequence[int]

    def reasons_for_full_run(self, lead: Estimate | None) -> tuple[str, ...]:
        limits = self.prepared.config.update
        return (*self.lineage.reasons_for_full_run(limits, lead, self.new_types, self.erased_at),)


def plan_update(
    request: UpdateRequest,
    directory: ModelDirectory,
    dataset: Dataset,
    config: Config,
    threads: int,
    reporter: Reporter,
) -> UpdatePlan | None:
    """Return None where a full run takes the update's place."""
    try:
        return _plan(request, directory, dataset, config, threads, reporter)
    except FullRunNeeded as error:
        if not request.full_when_due:
            raise
        reporter.say(f"This is a full run: {error.cause}.")
        return None


def _plan(
    request: UpdateRequest,
    directory: ModelDirectory,
    dataset: Dataset,
    config: Config,
    threads: int,
    reporter: Reporter,
) -> UpdatePlan:
    parent = open_parent(directory, dataset, config)
    before, known = Lineage.of(parent), parent.manifest.events.types
    types = dataset.log.type_names
    # Where neither has two types, there is nothing to tell apart.
    new_types = [name for name in types if name not in known] if known or len(types) > 1 else []
    ratio = parent.manifest.metrics["validation"].get("ratio")

    def give_way_if_due(lineage: Lineage) -> None:
        lead = Estimate(**ratio) if ratio else None
        due = list(lineage.reasons_for_full_run(config.update, lead, new_types, request.erased_at))
        if due and request.full_when_due:
            raise FullRunNeeded("; ".join(due))

    try:
        prepared = prepare_update(dataset, config, parent, threads, reporter)
    except TooFewNewEvents:
        give_way_if_due(before)  # an erasure falls due on a quiet day too
        raise
    give_way_if_due(lineage := before.after(prepared))

    events = count_of(lineage.new_events - before.new_events, "new event")
    items = count_of(lineage.placed_items - before.placed_items, "item")
    reporter.say(f"Updating version {parent.version} with {events}, and placing {items}.")
    if new_types:
        reporter.say(f"Until a full run, the types {', '.join(new_types)} read as the commonest.")
    if erased := lineage.erased_since(request.erased_at):
        reporter.say(
            f"The counts are rebuilt without {count_of(len(erased), 'erased user')}. "
            "What the weights learned from them stays until a full run."
        )
    prepared = replace(prepared, trained_on=prepared.trained_on | {"update": asdict(lineage)})
    return UpdatePlan(prepared, lineage, new_types, request.erased_at)
