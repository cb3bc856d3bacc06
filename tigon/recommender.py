"""`tigon.Recommender`: the service's answers, inside your own process."""

import logging
import math
from collections.abc import Iterable, Mapping
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter, ValidationError

from tigon.extras import naming_missing_extras
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.engines.base import DeviceName, EngineName
from tigon_models.errors import RequestError
from tigon_models.query import EVENT_COLUMNS, Query, Recommendation
from tigon_models.ranker import Ranker
from tigon_service.api.bodies import invalid
from tigon_service.api.queries import query_of, selection_of
from tigon_service.api.schemas import build_schemas
from tigon_service.connections.urls import default_store_path
from tigon_service.items.stores.urls import open_store
from tigon_service.settings import RequestLimits, read_settings

logger = logging.getLogger("tigon")


class Recommender:
    """Takes the fields of `POST /recommend` and `POST /similar` as keyword arguments."""

    def __init__(self, ranker: Ranker) -> None:
        self.ranker = ranker
        self._schemas = build_schemas(RequestLimits())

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
    ) -> Self:
        """Load a version, by default the current one, with the store's items as they are now.

        The store is the one that `tigon serve` would use: `store`, TIGON_STORE, or the SQLite
        file beside the directory, if there is one.
        """
        settings = read_settings(
            model_dir=Path(directory), store=store, engine=engine, device=device
        )
        bundle = ModelDirectory(directory).open(version)
        with naming_missing_extras():
            ranker = Ranker(
                bundle,
                engine=engine,
                device=device,
                threads=threads,
                max_cold_age=settings.max_cold_age,
            )
        if settings.store or default_store_path(settings.model_dir).exists():
            with closing(open_store(settings)) as opened:
                records = opened.snapshot().decoded()
            ranker.catalogue.apply(ranker.catalogue.prepare(records))
        return cls(ranker)

    @property
    def version(self) -> str:
        return self.ranker.bundle.version

    def recommend(self, history: Any, k: int = 10, **fields: Any) -> Recommendation:
        """Rank the next items for one history.

        The history is (item_id, timestamp) pairs, mappings with those keys, or a data frame with
        those columns. The last two may also have `event_type`, `quantity`, `value` and `order_id`.
        A timestamp may also be a `datetime` or a `date`.
        """
        return self.ranker.recommend(self.query(history, k=k, **fields))

    def query(self, history: Any, **fields: Any) -> Query:
        """Check a request as the service does."""
        if hasattr(history, "columns"):
            history = self._frame_events(history)
        elif isinstance(history, Iterable):
            history = list(map(_event, history))
        return query_of(_checked(self._schemas.recommend, {"history": history, **fields}))

    def _frame_events(self, frame: Any) -> list[Any]:
        """A frame may have any other columns, so an optional one that doesn't fit is left out."""
        names = list(frame.columns)
        columns = {
            name: frame[name].to_list()
            for name in (*_EVENT, *EVENT_COLUMNS)
            if names.count(name) == 1
        }
        events = [
            _event({name: cells[row] for name, cells in columns.items()})
            for row in range(len(frame))
        ]
        for name in columns.keys() & EVENT_COLUMNS:
            probe = [{"item_id": 0, "timestamp": 0, name: event[name]} for event in events]
            try:
                _checked(self._schemas.recommend, {"history": probe})
            except RequestError as error:
                logger.warning("the frame's column %r is left out: %s", name, error)
                for event in events:
                    del event[name]
        return events

    def similar(self, item_id: str | int, k: int = 10, **fields: Any) -> Recommendation:
        """Rank the items nearest to one item."""
        body = _checked(self._schemas.similar, {"item_id": _plain(item_id), "k": k, **fields})
        return self.ranker.similar(body["item_id"], selection_of(body))


_EVENT = ("item_id", "timestamp")


def _event(row: Any) -> Any:
    if isinstance(row, tuple | list) and len(row) == len(_EVENT):
        row = dict(zip(_EVENT, row, strict=True))
    if not isinstance(row, Mapping):
        return row
    return {
        name: (_cell if name in EVENT_COLUMNS else _plain)(value) for name, value in row.items()
    }


def _cell(value: Any) -> Any:
    """Undo what a gap does to a pandas column: NaN or NA in it, and floats for its integers."""
    if isinstance(value := _plain(value), float):
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    return None if type(value).__name__ == "NAType" else value


def _plain(value: Any) -> Any:
    """Unwrap a NumPy scalar."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[s]")
    return value.item() if isinstance(value, np.generic) else value


def _checked(schema: TypeAdapter[Any], body: dict[str, Any]) -> Any:
    try:
        return schema.validate_python(body)
    except ValidationError as error:
        raise invalid(error.errors()[0]) from None
