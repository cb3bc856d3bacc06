"""The shapes of the answers about shown lists."""

from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from tigon_service.api.answers import Warnings
from tigon_service.events.showing import Showing


class ListsReceipt(TypedDict):
    recorded: int
    duplicates: Annotated[int, Field(description="Resent lists, and reloads.")]
    warnings: Warnings


class UserList(TypedDict):
    timestamp: Annotated[int, Field(description="In Unix seconds.")]
    item_ids: list[str]
    offset: int
    placement: NotRequired[str]
    context: NotRequired[dict[str, str]]
    recommendation_id: NotRequired[str]


class UserLists(TypedDict):
    user_id: str
    lists: Annotated[list[UserList], Field(description="Oldest first.")]


def show_list(showing: Showing) -> dict[str, object]:
    fields = {name: getattr(showing, name) for name in UserList.__annotations__}
    return {name: value for name, value in fields.items() if value is not None}
