"""`tigon.Recommender`: the service's answers, inside your own process."""

import logging
import threading
import time
import weakref
from collections.abc import Iterable
from contextlib import closing, suppress
from os import PathLike
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from tigon.extras import naming_missing_extras
from tigon.frames import OPTIONAL, plain, plain_events, plain_lists
from tigon.placements import PlacementEditor
from tigon.running_experiment import RunningExperiment
from tigon.stored_users import stored_queries
from tigon_models.audience import Prospect, audiences
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.engines.base import DeviceName, EngineName
from tigon_models.errors import InputError, RequestError
from tigon_models.event_warnings import history_warnings
from tigon_models.query import EVENT_COLUMNS, Query, Recommendation, Selection
from tigon_models.ranker import Ranker
from tigon_service.api.answers import show_event
from tigon_service.api.bodies import checked
from tigon_service.api.browser.tokens import Signer, Token
from tigon_service.api.experiments import start, stop
from tigon_service.api.placements import build_placement_schemas
from tigon_service.api.queries import events_of, question_of, treated
from tigon_service.api.schemas import build_schemas
from tigon_service.api.shown_lists import show_list
from tigon_service.connections.model_directory import last_seen
from tigon_service.connections.urls import may_have_store
from tigon_service.errors import StoreError
from tigon_service.events.feed import EventFeed, Receipt
from tigon_service.events.joining import join_history
from tigon_service.events.stores.urls import open_event_store
from tigon_service.items.stores.urls import open_store
from tigon_service.placements.rulebook import NO_RULES, Rulebook
from tigon_service.placements.store import Placements
from tigon_service.results.enrolment import assign
from tigon_service.results.ledger import Ledger
from tigon_service.results.placements import DAYS, Results, read_results, results_csv
from tigon_service.results.report import LIFT, Report
from tigon_service.serving.background import Background
from tigon_service.serving.pages import Pages
from tigon_service.serving.questions import Question
from tigon_service.serving.tracker import Tracker
from tigon_service.settings import RequestLimits, Settings, read_settings

logger = logging.getLogger("tigon")


class Recommender:
    """Takes the fields of `POST /recommend`, `/similar` and `/together` as keyword arguments."""

    def __init__(
        self, ranker: Ranker, settings: Settings | None = None, follow: bool = True
    ) -> None:
        self.ranker = ranker
        self._schemas = build_schemas(RequestLimits())
        self._settings = settings
        self._follows = follow
        self._ledger = Ledger(settings or Settings.model_construct(model_dir=Path()))
        self._tracker: Tracker | None = None
        self._placements: Placements | None = None
        self._opening = threading.Lock()
        self._experiment = RunningExperiment(settings)

    @classmethod
    def load(
        cls,
        directory: str | PathLike[str],
        *,
        version: str | None = None,
        store: str | None = None,
        engine: EngineName = "auto",
        device: DeviceName = "auto",
        threads: int = 1,
        follow: bool = True,
    ) -> Self:
        """Load a version, by default the current one, with the store's items as they are now.

        `directory` is a path or an s3:// URL. The store is the one that `tigon serve` would use:
        `store`, TIGON_STORE, or the SQLite file beside the directory, if there is one. A thread
        keeps the counts in step with its events; without `follow`, only `record` moves them.
        """
        settings = read_settings(model_dir=directory, store=store, engine=engine, device=device)
        bundle = ModelDirectory(directory).load(version, settings.event_kinds)
        with naming_missing_extras():
            ranker = Ranker(
                bundle,
                engine=engine,
                device=device,
                threads=threads,
                max_cold_age=settings.max_cold_age,
            )
        recommender = cls(ranker, settings, follow)
        if settings.store or may_have_store(settings):
            with closing(open_store(settings)) as opened:
                records = opened.snapshot().decoded()
            ranker.catalogue.apply(ranker.catalogue.prepare(records))
            recommender.feed.check()
        return recommender

    @property
    def has_store(self) -> bool:
        return self._tracker is not None

    @property
    def feed(self) -> EventFeed:
        return self._opened().feed

    @property
    def placements(self) -> PlacementEditor:
        """The stored rules and campaigns, which every list of this object follows."""
        schemas = build_placement_schemas(self._schemas, self._loaded())
        return PlacementEditor(self._stored_placements(), schemas, self.ranker, self._answer)

    def _stored_placements(self) -> Placements:
        self._opened()
        assert self._placements is not None
        return self._placements

    @property
    def _rulebook(self) -> Rulebook:
        return NO_RULES if self._placements is None else self._placements.rulebook

    def _opened(self) -> Tracker:
        """A SQLite file that isn't there yet is made on first use."""
        with self._opening:
            settings = self._loaded()
            if self._tracker is None:
                self._placements = placements = Placements(settings)
                feed = EventFeed(open_event_store(settings), settings)
                with feed.switching_to(self.ranker):
                    self._tracker = tracker = Tracker(feed, self._ledger, keeps_house=False)
                steps = [*tracker.steps(settings), (placements.sync, settings.store_poll_seconds)]
                self._background = Background(steps if self._follows else [])
                # For a program that ends, or drops this object, without `close`.
                weakref.finalize(self, self._background.stopping.set)
                self._last_lists = weakref.finalize(self, tracker.store_lists)
            elif self._tracker.feed.failure and not self._follows:
                self._tracker.feed.poll()
            return self._tracker

    def close(self) -> None:
        """Stop following the store, and let go of it."""
        if self._tracker is not None:
            self._background.stop()
            self._last_lists.detach()
            self._tracker.close()
        if self._placements is not None:
            self._placements.close()
        self._tracker = self._settings = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def version(self) -> str:
        return self.ranker.bundle.version

    def recommend(
        self,
        history: Any = None,
        k: int | None = None,
        *,
        user_id: str | int | None = None,
        **fields: Any,
    ) -> Recommendation:
        """Rank the next items for a history, a stored user, or both joined.

        The history is (item_id, timestamp) pairs, mappings with those keys, or a data frame with
        those columns. The last two may also have an event's other fields, such as `event_type`.
        A timestamp may also be a `datetime` or a `date`.
        """
        events = self._events([] if history is None and user_id is not None else history)
        return self._ask(self._schemas.recommend, history=events, k=k, user_id=user_id, **fields)

    def _ask(
        self, schema: TypeAdapter[Any], user_id: str | int | None = None, **fields: Any
    ) -> Recommendation:
        return self._answer(checked(schema, {"user_id": plain(user_id), **fields}))

    def _answer(self, body: dict[str, Any], draft: Rulebook | None = None) -> Recommendation:
        if body.get("user_id") is not None:
            self._opened()  # another process may have made the store since this object loaded
        question = question_of(body, draft or self._rulebook)
        warnings = history_warnings(question.query, self.ranker.bundle.manifest.events)
        if body.get("user_id") is None:
            answer = self.served(question.ask(self.ranker), question.query)
        else:
            answer = self._answer_user(body, question, warnings, draft)
        answer.warnings += warnings
        return answer

    def _answer_user(
        self, body: dict[str, Any], question: Question, warnings: list[str], draft: Rulebook | None
    ) -> Recommendation:
        user_id, feed = body["user_id"], self.feed
        experiment = None if draft else self._experiment.get()
        arm = stored = lists = None
        with Pages(feed.recorder) as pages:
            ask = pages.ask(0, user_id, question.query)
            with suppress(StoreError):  # the answer warns of a missing history
                feed.reads_memberships = experiment is not None
                (stored,) = feed.histories([user_id], [ask])
                lists = None if stored is None else stored.lists
                if lists and feed.recorder.is_awaited(lists):
                    lists = feed.recorder.settled({user_id: lists})[user_id]
            if experiment and (arm := assign(experiment, user_id, question.query, stored)):
                question = treated(question, arm, body, self._rulebook)
            warnings += join_history(question.query, stored)
            pages.join(0, question, lists)
            answer = question.ask(self.ranker)
            self._ledger.serve(answer, question.query, arm)
            pages.note([question], [answer])
        if arm is not None and not self._follows:  # no thread lets go of the newcomers' histories
            self._ledger.newcomers.summarise(self.ranker.bundle.manifest.events.kinds)
        return answer

    def served(self, answer: Recommendation, selection: Selection) -> Recommendation:
        """Give a list that came from `ranker` its ID, and count it for its placement."""
        self._ledger.serve(answer, selection)
        return answer

    def query(self, history: Any, *, about_items: bool = False, **fields: Any) -> Query:
        """Check a request as the service does, and add the stored rules.

        `about_items` leaves out the stored rules that `similar` and `together` don't take.
        """
        body = checked(self._schemas.recommend, {"history": self._events(history), **fields})
        return question_of(body | {"item_ids": [""] * about_items}, self._rulebook).query

    def _events(self, history: Any) -> Any:
        """A frame may have any other columns, so an optional one that doesn't fit is left out."""
        events = plain_events(history, EVENT_COLUMNS)
        if not hasattr(history, "columns"):
            return events
        for name in EVENT_COLUMNS.keys() & (events[0] if events else ()):
            probe = [{"item_id": 0, "timestamp": 0, name: event[name]} for event in events]
            try:
                checked(self._schemas.recommend, {"history": probe})
            except RequestError as error:
                logger.warning("the frame's column %r is left out: %s", name, error)
                for event in events:
                    del event[name]
        return events

    def similar(self, item_id: str | int, k: int | None = None, **fields: Any) -> Recommendation:
        """Rank the items nearest to one item."""
        return self._ask(self._schemas.similar, item_id=plain(item_id), k=k, **fields)

    def together(
        self, item_ids: Iterable[str | int], k: int | None = None, **fields: Any
    ) -> Recommendation:
        """Rank what is bought with a product or a cart."""
        cart = item_ids
        if isinstance(cart, Iterable) and not isinstance(cart, str):
            cart = list(map(plain, cart))
        return self._ask(self._schemas.together, item_ids=cart, k=k, **fields)

    def audience(self, item_id: str | int, k: int = 100, *, now: Any = None) -> list[Prospect]:
        """Return the stored users most likely to want an item, but not its buyers or dislikers."""
        body = checked(self._schemas.similar, {"item_id": plain(item_id), "now": plain(now)})
        moment = body["now"] if isinstance(body["now"], int) else int(time.time())
        users = stored_queries(self.feed.store, moment)
        return audiences(self.ranker.model, users, [body["item_id"]], k)[0]

    def token(self, user_id: str | int | None = None) -> Token:
        """Return what `POST /tokens` gives, on a service with this store and TIGON_API_KEY."""
        signer = Signer(self._loaded(), self._stored_placements())
        return signer.issue(None if user_id is None else self._user(user_id))

    def record(self, events: Any) -> Receipt:
        """Store and count mappings, or a data frame's rows, with the fields of `POST /events`."""
        body = checked(self._schemas.events, {"events": plain_events(events, OPTIONAL)})
        sent = events_of(body)
        return self._opened().record(sent, self.ranker)

    def record_shown(self, lists: Any) -> Receipt:
        """Remember mappings, or a data frame's rows, with the fields of `POST /shown`."""
        body = checked(self._schemas.shown, {"lists": plain_lists(lists)})
        return self._opened().record_lists(body["lists"])

    def shown_lists(self, user_id: str | int) -> list[dict[str, Any]]:
        """Return the lists that are remembered of a user, oldest first."""
        user_id = self._user(user_id)
        return list(map(show_list, self._opened().lists_of(user_id)))

    def results(self, days: int = DAYS, placement: str | None = None) -> Results:
        """Return what the last days' lists earned, as `GET /results` does."""
        return read_results(self._opened().tallies(), last_seen(self._loaded()), days, placement)

    def results_csv(self, days: int = DAYS, placement: str | None = None) -> str:
        """Return the same for each day, as `GET /results.csv` does."""
        return results_csv(self._opened().tallies(), days, placement)

    def start_experiment(self, version: str | None = None, **fields: Any) -> Report:
        """Start an experiment, with the fields of `POST /experiment`."""
        _, warnings = start(self._loaded(), {"version": version, **fields}, lambda: self.ranker)
        self._experiment.read_again()
        report = self.experiment_report()
        report["warnings"] += warnings
        return report

    def stop_experiment(self, *, promote: bool = False) -> Report:
        """End the running experiment. After a version's promotion, load the directory again."""
        stop(self._loaded(), self._stored_placements, promote=promote)
        self._experiment.read_again()
        return self.experiment_report()

    def experiment_report(self, lift: float = LIFT) -> Report:
        """Return the report on the directory's running or last experiment."""
        return self._opened().report(self._loaded(), lift)

    def _loaded(self) -> Settings:
        if self._settings is None:
            raise InputError("store: this Recommender has none; use Recommender.load")
        return self._settings

    def merge_user(self, user_id: str | int, visitor_id: str | int) -> int:
        """Move a visitor's events to the account that they logged in to, and return how many."""
        account, visitor = self._user(user_id), self._user(visitor_id)
        return self._opened().merge(account, visitor)

    def user_events(self, user_id: str | int) -> list[dict[str, Any]]:
        """Return a user's stored events, oldest first."""
        user_id = self._user(user_id)
        return list(map(show_event, self.feed.store.events_of(user_id)))

    def take_back(self, user_id: str | int, item_id: str | int) -> int:
        """Remove a user's events of one item, such as a gift, and return how many there were."""
        item = checked(self._schemas.similar, {"item_id": plain(item_id)})["item_id"]
        return self.feed.store.take_back(self._user(user_id), item)

    def erase_user(self, user_id: str | int) -> int:
        """Erase a user from the store, and return how many events they had."""
        user_id = self._user(user_id)
        return self._opened().erase(user_id)

    def _user(self, user_id: str | int) -> str:
        return str(checked(self._schemas.user, {"user_id": plain(user_id)})["user_id"])
