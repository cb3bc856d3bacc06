"""One request's lists by `user_id`: what each user was shown before, and is shown now."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from zlib import crc32

import orjson

from tigon_models.guests import is_guest
from tigon_models.query import Query, RankedItem, Reason, Recommendation
from tigon_models.shown import ShownList, encode_lists
from tigon_models.timestamps import MINUTE
from tigon_service.events.recorder import Recorder
from tigon_service.events.showing import MICROSECONDS, Ask, Detail, Showing, StoredLists
from tigon_service.events.stores.shown import Write
from tigon_service.results.tables import OWN_PLACEMENTS
from tigon_service.serving.questions import Answer, Question

PAGE_SECONDS = 30 * MINUTE  # after a pause this long, a request with an offset starts anew

_ANY_ORDER = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS


@dataclass(slots=True)
class _Page:
    user_id: str
    ask: Ask
    stamp: int
    waiting: Sequence[Showing]  # in this process
    rules: int = 0
    first_stamp: int = 0


class Pages:
    """A context manager, which gives up the token of each list that wasn't served after all.

    A request's lists are named by their places in it. Each takes `ask` and `join`; `note` follows.
    """

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._pages: dict[int, _Page] = {}
        self._begun: dict[tuple[str, int], int] = {}  # first stamps, by user and rules
        self._stamp = 0

    def ask(self, place: int, user_id: str, query: Query) -> Ask:
        """Return what to read with the user's history."""
        is_kept = query.shown and query.placement not in OWN_PLACEMENTS and not is_guest(user_id)
        ask = Ask(self._recorder.token() if is_kept else 0, query.offset > 0)
        self._stamp = max(time.time_ns() // 1000, self._stamp + 1)
        self._pages[place] = _Page(user_id, ask, self._stamp, self._recorder.waiting(user_id))
        return ask

    def join(self, place: int, question: Question, stored: StoredLists | None) -> None:
        """Give a query its user's lists, and the pages that it continues."""
        page, query, stored = self._pages[place], question.query, stored or StoredLists()
        query.shown_lists = stored.newest
        if page.waiting:
            query.shown_lists += encode_lists(ShownList(*each[:3]) for each in page.waiting)
        page.rules, page.first_stamp = rules_checksum(question), page.stamp
        if not query.offset:
            self._begun[page.user_id, page.rules] = page.stamp
        elif begun := self._begun.get((page.user_id, page.rules)):  # both are ranked alike
            page.first_stamp = begun
        elif earlier := _last_list(
            [*stored.showings, *page.waiting], page.rules, _now(query, page.stamp)
        ):
            page.first_stamp = earlier[0].first_stamp
            query.given = [
                (showing.offset + n, _item(*each))
                for showing in earlier
                for n, each in enumerate(zip(showing.item_ids, showing.details, strict=True))
            ]

    def note(self, questions: Sequence[Question], answers: Sequence[Answer]) -> None:
        """Remember the lists, which have their IDs, unless an error refuses the whole request."""
        lists = [answer for answer in answers if isinstance(answer, Recommendation)]
        if len(lists) == len(answers):
            for place, page in list(self._pages.items()):
                if page.ask.token and lists[place].items:
                    query, stamps = questions[place].query, (page.stamp, page.first_stamp)
                    showing = showing_of(query, lists[place], page.rules, *stamps)
                    self._recorder.note(Write(page.user_id, showing, page.ask.token))
                    del self._pages[place]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for page in self._pages.values():
            if page.ask.token:
                self._recorder.note(Write(page.user_id, None, page.ask.token))


def showing_of(
    query: Query, answer: Recommendation, rules: int, stamp: int, first_stamp: int
) -> Showing:
    now, item_ids = _now(query, stamp), [item.item_id for item in answer.items]
    details: list[Detail] = [
        (it.score, it.source)
        if it.reason is None
        else (it.score, it.source, it.reason.kind, it.reason.item_id)
        for it in answer.items
    ]
    return Showing(
        now, item_ids, query.offset, now, stamp, answer.recommendation_id, query.placement,
        query.context, rules, first_stamp, details,
    )  # fmt: skip


def rules_checksum(question: Question) -> int:
    """Return what the pages of one list share. They may differ in size, history and context."""
    it = question.query
    rules = (
        question.similar_to, question.together_with, it.placement, it.filter or None,
        it.exclude or None, it.candidates, it.candidates_ranked, it.boost or None, it.pin or None,
        it.max_per or None, it.min_new_share, it.max_new_share, it.diversity, it.mode, it.beam,
        it.predict, it.exclude_seen, it.only_seen, it.max_seen, it.exclude_bought_days,
        question.is_popular,
    )  # fmt: skip
    try:
        return crc32(orjson.dumps(rules, repr, _ANY_ORDER))
    except TypeError:  # a cap or a position of over 64 bits
        return crc32(ascii(rules).encode())


def _last_list(showings: Sequence[Showing], rules: int, now: int) -> list[Showing]:
    """Return the pages of the last list with these rules, oldest first, unless it is too old."""
    alike = {each.stamp: each for each in showings if each.is_served and each.rules == rules}
    if not alike or abs(now - (last := alike[max(alike)]).last_shown) >= PAGE_SECONDS:
        return []
    return [alike[each] for each in sorted(alike) if alike[each].first_stamp == last.first_stamp]


def _now(query: Query, stamp: int) -> int:
    return stamp // MICROSECONDS if query.now is None else query.now


def _item(item_id: str, detail: Detail) -> RankedItem:
    reason = Reason(detail[2], detail[3]) if len(detail) == 4 else None
    return RankedItem(item_id, detail[0], detail[1], reason=reason)
