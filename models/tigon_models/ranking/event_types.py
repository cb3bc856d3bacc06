"""Events as a model numbers them: their kinds, their types, and the network's tokens."""

from collections.abc import Sequence

import numpy as np

from tigon_models.arrays import Floats, Ints
from tigon_models.bundle.manifest import EventScheme
from tigon_models.kinds import Kind, Kinds, is_interest, normal_name


class EventTypes:
    """The tokens are the types, then, for a log with ratings, a middling and a low one. The last
    token stands for a return, or any other negative quantity."""

    def __init__(self, scheme: EventScheme, token_count: int) -> None:
        self._scheme, self._token_count = scheme, token_count
        kinds = [scheme.kinds.of_type(name) for name in scheme.types]
        self._numbers = {normal_name(name): n for n, name in reversed([*enumerate(scheme.types)])}
        self._kinds = np.array(kinds or [Kind.VIEW])
        self._commonest = np.array([kinds.index(kind) if kind in kinds else 0 for kind in Kind])
        self.learned = np.array([kind.label in scheme.log_kinds for kind in Kind])  # [kinds]

    @staticmethod
    def token_count(scheme: EventScheme) -> int:
        """A log whose events are all alike needs no tokens."""
        types = max(len(scheme.types), 1)
        if scheme.top_rating is not None:
            return types + 3
        return types + 1 if types > 1 or Kind.RETURN.label in scheme.log_kinds else 0

    def numbers(self, names: Sequence[str | None] | None, kinds: Kinds) -> Ints:
        """A type that the model lacks reads as its commonest of the same kind, or else of all."""
        commonest: Ints = self._commonest[kinds]
        if names is None or len(self._numbers) < 2:
            return commonest
        known = {name: self._numbers.get(normal_name(name or ""), -1) for name in set(names)}
        numbers = np.fromiter(map(known.__getitem__, names), np.int64, len(kinds))
        return np.where(numbers < 0, commonest, numbers)

    def tokens(self, types: Ints, kinds: Kinds, ratings: Floats | None) -> Ints:
        if not (count := self._token_count):
            return np.zeros_like(types)
        tokens, low = types.copy(), self._commonest[Kind.DISLIKE]
        if count == len(self._kinds) + 3:
            low = count - 2
            if ratings is not None:
                tokens[self._scheme.is_middling(ratings) & is_interest(kinds)] = count - 3
        by_amount = kinds != self._kinds[types]
        tokens[by_amount & (kinds == Kind.DISLIKE)] = low
        tokens[(by_amount & (kinds == Kind.REMOVAL)) | (kinds == Kind.RETURN)] = count - 1
        return tokens
