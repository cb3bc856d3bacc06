"""A live replay of whole visits, which gives the verdict where no protocol was asked for."""

from collections.abc import Mapping

from tigon_models.bundle.files import Bundle
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.held_out import later_targets
from tigon_offline.evaluation.models import open_ranker
from tigon_offline.evaluation.options import EvaluationOptions
from tigon_offline.evaluation.replay.evaluate import DEFAULT_VISITS
from tigon_offline.evaluation.replay.questions import WHOLE, sample, whole_visits
from tigon_offline.evaluation.replay.run import Replay
from tigon_offline.evaluation.replay.scores import VisitScores
from tigon_offline.evaluation.replay.visits import Visits
from tigon_offline.evaluation.scores import MODEL
from tigon_offline.runtime.progress import Reporter


def replay_as_served(
    bundles: Mapping[str, Bundle], dataset: Dataset, options: EvaluationOptions, reporter: Reporter
) -> VisitScores | None:
    """Return None if no visit is later than all that the models learned from."""
    ends = {name: each.manifest.trained_on["last_timestamp"] for name, each in bundles.items()}
    dataset, later = later_targets(dataset, bundles[MODEL])
    visits, times = Visits(dataset), dataset.log.timestamps
    if not len(available := visits.among(later & (times > max(ends.values())))):
        return None
    questions = whole_visits(visits, sample(available, options.max_targets or DEFAULT_VISITS))
    replay = Replay(visits, questions, options.mode, options.beam)
    lists: list[dict[str, list[int]]] = [{} for _ in questions]
    with reporter.stage("As served") as advance:
        if options.baselines:
            exclude_seen = bundles[MODEL].manifest.defaults.exclude_seen
            lists = replay.baselines(times <= ends[MODEL], live=True, exclude_seen=exclude_seen)
        for number, (name, bundle) in enumerate(bundles.items()):
            served = replay.serve(open_ranker(bundle, options), since=ends[name], live=True)
            for position, (_, _, answer) in enumerate(served):
                lists[position][name] = replay.rows(answer)
                advance((number + position / len(questions)) / len(bundles))
    return replay.score(lists)[WHOLE]
