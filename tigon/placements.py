"""`Recommender.placements`: the routes under `/placements`, inside your own process."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

from tigon_models.query import Recommendation
from tigon_models.ranker import Ranker
from tigon_service.api import placements as editing
from tigon_service.api.bodies import checked
from tigon_service.placements.placement import Placement
from tigon_service.placements.rulebook import Rulebook
from tigon_service.placements.store import Placements


class PlacementEditor:
    def __init__(
        self,
        stored: Placements,
        schemas: editing.PlacementSchemas,
        ranker: Ranker,
        rank: Callable[[dict[str, Any], Rulebook], Recommendation],
    ) -> None:
        self._stored, self._schemas, self._ranker, self._rank = stored, schemas, ranker, rank

    def all(self) -> list[Placement]:
        """Return the stored placements, by name."""
        self._stored.sync()
        return deepcopy(self._stored.all())

    def get(self, name: str) -> Placement:
        self._stored.sync()
        return deepcopy(self._stored.get(name))

    def revisions(self, name: str) -> list[Placement]:
        """Return a placement's revisions, newest first. To go back to one, save it again."""
        self._stored.sync()
        return self._stored.revisions(name)

    def save(
        self, name: str, placement: Mapping[str, Any] | None = None, /, **fields: Any
    ) -> editing.SavedPlacement:
        """Replace a placement, with the fields of `PUT /placements/{name}`."""
        body = checked(self._schemas.placement, {**(placement or {}), **fields})
        return editing.save(self._stored, name, body, self._ranker)

    def delete(self, name: str, revision: int | None = None) -> Placement:
        return self._stored.delete(editing.check_name(name), revision)

    def preview(
        self, name: str, draft: Mapping[str, Any] | None = None, /, **request: Any
    ) -> Recommendation:
        """Rank a list under rules that are not saved. Nothing is recorded or counted."""
        body = checked(self._schemas.preview, {**(draft or {}), "request": request})
        stored = self._stored.rulebook
        return self._rank(*editing.read_preview(name, body, self._schemas, stored, self._ranker))
