"""What a model can't read of the events that it is sent."""

from collections.abc import Iterable

from tigon_models.bundle.manifest import EventScheme
from tigon_models.kinds import Kind
from tigon_models.query import Query

_TYPES_NAMED = 5


def history_warnings(query: Query, scheme: EventScheme) -> list[str]:
    if query.event_types is None and query.ratings is None:
        return []
    return event_warnings(query.event_types or (), query.ratings or (), scheme)


def event_warnings(
    types: Iterable[str | None], ratings: Iterable[float | None], scheme: EventScheme
) -> list[str]:
    return _type_warnings(types, scheme) + _rating_warnings(ratings, scheme)


def _type_warnings(names: Iterable[str | None], scheme: EventScheme) -> list[str]:
    unknown = (name for name in set(names) if name and scheme.kinds.of_type(name) is Kind.UNKNOWN)
    return [
        f"event_type: {name!r} is new to this model, and has no effect until one has trained on it"
        for name in sorted(unknown)[:_TYPES_NAMED]
    ]


def _rating_warnings(ratings: Iterable[float | None], scheme: EventScheme) -> list[str]:
    given = [rating for rating in ratings if rating is not None]
    if not given or (middle := scheme.kinds.dislike_below) is None:
        return []
    reading = f"one below {middle:g} is a dislike"
    if (top := scheme.top_rating) is None:
        return [
            f"rating: the model's log had none, so their scale is a guess, and {reading}; send "
            "thumbs as the event types like and dislike"
        ]
    # No scale starts further below its middle than it ends above it, but for a rating of zero.
    if odd := [each for each in given if not min(2 * middle - top, 0) <= each <= top]:
        return [
            f"rating: {odd[0]:g} is outside the model's scale, which ends at {top:g}; {reading}"
        ]
    return []
