"""Sends each question to its user's arm, and gives each answer its ID."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

from tigon_models.query import Recommendation
from tigon_models.ranker import Ranker
from tigon_service.results.enrolment import Assignment
from tigon_service.results.ledger import Ledger
from tigon_service.serving.batcher import Batcher
from tigon_service.serving.questions import Answer, Question
from tigon_service.serving.versions import LiveModel


class Arms:
    """A queue for the current version, and one for an experiment's variant."""

    def __init__(
        self, model: LiveModel, ledger: Ledger, batcher: Callable[[Callable[[], Ranker]], Batcher]
    ) -> None:
        self._model = model
        self._ledger = ledger
        self.awaiting_histories = 0  # requests that will join a queue
        self._current = batcher(lambda: model.ranker)
        # What is still queued when an experiment ends goes to the current version.
        self._variant = batcher(lambda: model.served.rankers[-1])

    @property
    def depth(self) -> int:
        return self._current.depth + self._variant.depth + self.awaiting_histories

    def check_room(self) -> None:
        """Either full queue refuses everyone, so that overload doesn't skew the split."""
        self._current.check_room(self.awaiting_histories)
        self._variant.check_room(self.awaiting_histories)

    async def answer(
        self,
        questions: Sequence[Question],
        assigned: Mapping[int, Assignment],
        until_gone: Callable[[], Awaitable[None]],
        check: Callable[[list[Recommendation]], None],
    ) -> list[Answer]:
        """`assigned` has the arm of each question that is in an experiment, by its place.

        `check` may refuse the lists, which then don't count as served.
        """
        if not assigned or not (
            tested := {at for at, it in assigned.items() if it.treatment == "model"}
        ):
            answers = await self._current.submit(questions, until_gone)
        else:
            found: dict[int, Answer] = {}
            for arm, batcher in enumerate((self._current, self._variant)):
                if places := [each for each in range(len(questions)) if (each in tested) == arm]:
                    ranked = await batcher.submit([questions[each] for each in places], until_gone)
                    found.update(zip(places, ranked, strict=True))
            answers = [found[place] for place in range(len(questions))]
        if assigned:  # after an experiment's end, either version may have answered
            running = self._model.served.experiment
            assigned = {at: it for at, it in assigned.items() if it.experiment is running}
        lists = [answer for answer in answers if isinstance(answer, Recommendation)]
        if len(lists) == len(answers):  # one error refuses the whole request
            check(lists)
            for place, (question, answer) in enumerate(zip(questions, lists, strict=True)):
                self._ledger.serve(answer, question.query, assigned.get(place))
        return answers
