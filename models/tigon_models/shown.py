"""What a shown list is, to the counts, to training and to the service alike."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import orjson

from tigon_models.timestamps import MINUTE

MAX_SHOWN_ITEMS = 200  # of one list
RELOAD_WINDOW = 5 * MINUTE  # an item that a user is shown again this soon was shown once
CLICK_WINDOW = 30 * MINUTE  # an event this soon after a list is a click on it


class ShownList(NamedTuple):
    """A list, or a page of one, that was put before a user."""

    timestamp: int
    item_ids: Sequence[str]
    offset: int = 0  # how many items of the list came before this page


def encode_lists(lists: Iterable[ShownList]) -> bytes:
    """Return lists as the stores keep them and ranking reads them. Two such texts can be joined."""
    return b"".join(b"%12d,%b,%d\t" % (time, orjson.dumps(ids), at) for time, ids, at in lists)
