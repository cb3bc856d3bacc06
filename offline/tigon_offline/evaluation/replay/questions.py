"""What replay asks about a visit, and which items answer it."""

from dataclasses import dataclass

import numpy as np

from tigon_models.arrays import Ints, Mask
from tigon_offline.evaluation.replay.visits import Visits

WHOLE, NEW = "whole", "new"
MAX_TYPES, MAX_VISITS_OF_A_TYPE = 8, 1000


@dataclass(frozen=True)
class Question:
    visit: int
    targets: Ints  # distinct rows of the log's catalogue
    group: str = WHOLE  # or NEW, or "type: purchase"
    event_type: int | None = None


def sample(chosen: Ints, count: int) -> Ints:
    """Keep the order. The sample is always the same, and a smaller one is part of a larger."""
    return chosen[np.sort(np.random.default_rng(0).permutation(len(chosen))[:count])]


def whole_visits(visits: Visits, chosen: Ints) -> list[Question]:
    items = visits.dataset.log.items
    return [Question(visit, np.unique(items[visits.events(visit)])) for visit in chosen.tolist()]


def draw_questions(visits: Visits, events: Mask, most: int, *, by_type: bool) -> list[Question]:
    """Ask about a sample of the events' visits, in time order, with a visit's questions together.

    Each event type has a sample of its own, so that a rare one isn't left with a few visits.
    """
    log = visits.dataset.log
    whole = whole_visits(visits, sample(visits.among(events), most))
    questions = whole + [
        Question(each.visit, new, NEW)
        for each in whole
        if len(new := np.setdiff1d(each.targets, log.items[visits.history(each.visit)]))
    ]
    if by_type and log.types is not None and len(log.type_names) > 1:
        for number, name in enumerate(log.type_names[:MAX_TYPES]):
            typed = visits.among(events & (log.types == number))
            for visit in sample(typed, min(most, MAX_VISITS_OF_A_TYPE)).tolist():
                lines = visits.events(visit)
                targets = np.unique(log.items[lines[log.types[lines] == number]])
                questions.append(Question(visit, targets, f"type: {name}", number))
    return sorted(questions, key=lambda each: (log.timestamps[each.visit], each.visit))
