"""What an event means: the one table of event types, for reading, training, serving and results."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

Kinds = NDArray[np.int8]


class Kind(IntEnum):
    """The kinds up to PURCHASE are interest. Stored arrays hold these numbers."""

    VIEW = 0
    INTENT = 1
    PURCHASE = 2
    RETURN = 3
    DISLIKE = 4
    REMOVAL = 5
    IMPRESSION = 6
    UNKNOWN = 7  # a name that neither the table nor the model knows; it has no effect

    @property
    def label(self) -> str:
        return self.name.lower()


KIND_LABELS = {kind.label: kind for kind in Kind if kind is not Kind.UNKNOWN}
# numpy is slow to convert a member of an enum.
_INTENT, _PURCHASE, _RETURN, _DISLIKE, _REMOVAL = map(
    np.int8, (Kind.INTENT, Kind.PURCHASE, Kind.RETURN, Kind.DISLIKE, Kind.REMOVAL)
)

# With the names of GA4's and Segment's specifications for shops.
_NAMES = {
    Kind.VIEW: """
        view, views, viewed, click, clicks, clicked, tap, play, played, watch, watched, listen,
        read, open, visit, detail, detail view, detail page view, page view, item view, item viewed,
        item click, product view, product click, view product, viewed product, view content,
        view item, select item, select content, select promotion, view cart, product viewed,
        product clicked, promotion clicked, cart viewed, clickout, rate, rated, rating, review,
        reviewed, product reviewed
    """,
    Kind.INTENT: """
        intent, cart, add cart, cart add, add to cart, added to cart, add to basket, add to bag,
        product added, product added to cart, like, liked, thumbs up, thumb up, upvote, favorite,
        favourite, fav, star, save, saved, bookmark, follow, share, shared, wishlist, wish,
        add to wishlist, added to wishlist, product added to wishlist, product shared, cart shared,
        wishlist product added to cart, begin checkout, initiate checkout, checkout started,
        started checkout, checkout step viewed, checkout step completed, add shipping info,
        add payment info, payment info entered
    """,
    Kind.PURCHASE: """
        purchase, purchases, purchased, buy, bought, order, ordered, sale, sold, transaction,
        checkout, conversion, paid, booking, booked, order completed, completed order, order placed,
        placed order, ordered product, checkout completed, product purchased, item purchased,
        ecommerce purchase, in app purchase
    """,
    Kind.RETURN: """
        return, returns, returned, refund, refunds, refunded, cancel, canceled, cancelled,
        cancellation, chargeback, order refunded, order returned, order canceled, order cancelled,
        refunded order, canceled order, cancelled order, cancel order, product returned,
        item returned, product refunded, item refunded
    """,
    Kind.DISLIKE: """
        dislike, dislikes, disliked, not interested, uninterested, not for me, thumbs down,
        thumb down, downvote, downvoted, hide, hidden, hide item, dismiss, dismissed, reject,
        rejected, block, blocked, report, reported, do not recommend, don't recommend, show less,
        negative, negative feedback, product disliked
    """,
    Kind.REMOVAL: """
        removal, remove, removed, remove from cart, removed from cart, remove cart, cart remove,
        remove from basket, remove from bag, product removed, product removed from cart,
        remove from wishlist, removed from wishlist, product removed from wishlist, unlike, unliked,
        unfavorite, unfavourite, unfollow, unsave, unstar, unbookmark
    """,
    Kind.IMPRESSION: """
        impression, impressions, shown, show, display, displayed, exposure, served, item impression,
        product impression, view item list, view promotion, view search results,
        product list viewed, product list filtered, promotion viewed
    """,
}


@lru_cache(maxsize=1024)
def normal_name(name: str) -> str:
    """Return a type's name without its case, spacing, punctuation and Unicode form."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\W_]+", "", folded) or folded.strip()


USUAL_KINDS = {
    normal_name(name): kind for kind, names in _NAMES.items() for name in names.split(",")
}


@dataclass(frozen=True, kw_only=True)
class EventKinds:
    """A model's reading of events: the table, with its log's own names and its rating scale."""

    names: Mapping[str, str] = field(default_factory=dict)  # a kind's label; over the table's
    dislike_below: float | None = 3  # the middle of the scale; None makes every rating interest

    @cached_property
    def _table(self) -> dict[str, Kind]:
        own = {normal_name(name): KIND_LABELS[label] for name, label in self.names.items()}
        return USUAL_KINDS | own

    def knowing(self, types: Iterable[str]) -> "EventKinds":
        """Add a log's types, of which those that the table lacks are views."""
        unknown = {name: Kind.VIEW.label for name in types if self.of_type(name) == Kind.UNKNOWN}
        return replace(self, names={**self.names, **unknown})

    def of_type(self, event_type: str | None, *, is_order: bool = False) -> Kind:
        """`is_order` says that the event has an order ID or a value."""
        if name := normal_name(event_type or ""):
            return self._table.get(name, Kind.UNKNOWN)
        return Kind.PURCHASE if is_order else Kind.VIEW

    def of(
        self,
        event_type: str | None,
        *,
        is_order: bool = False,
        quantity: float | None = None,
        rating: float | None = None,
    ) -> Kind:
        kind = self.of_type(event_type, is_order=is_order)
        if not amounts_matter(quantity, rating):
            return kind
        amounts = np.array([quantity, rating], dtype=np.float64)
        return Kind(self.with_amounts(np.array(kind, np.int8), *amounts).item())

    def with_amounts(
        self, kinds: Kinds, quantities: ArrayLike | None, ratings: ArrayLike | None
    ) -> Kinds:
        """Return what events of these types are, given their amounts. NaN is not given."""
        if ratings is not None and self.dislike_below is not None:
            is_low = np.less(ratings, self.dislike_below)
            kinds = np.where(is_low & is_interest(kinds), _DISLIKE, kinds)
        if quantities is not None:
            # Some shops log a removal from the cart as an addition of minus one.
            undone = np.where(kinds == _INTENT, _REMOVAL, _RETURN)
            kinds = np.where(np.less(quantities, 0) & is_interest(kinds), undone, kinds)
        return kinds


def amounts_matter(quantity: float | None, rating: float | None) -> bool:
    """Whether these may give an event another kind than its type's."""
    return rating is not None or (quantity is not None and quantity < 0)


def is_interest(kinds: Kinds) -> NDArray[np.bool_]:
    return kinds <= _PURCHASE
