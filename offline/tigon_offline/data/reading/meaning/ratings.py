"""Read a column of ratings, and work out the scale that it is on."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tigon_models.arrays import Floats
from tigon_models.cells import FALSE, NULLS, PLACEHOLDERS, TRUE
from tigon_models.errors import InputError
from tigon_models.kinds import normal_name
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.roles.names import listing, plain
from tigon_offline.data.rows import COUNT, Rows

_FLAG = "--rating-scale"
_UP = "up thumbsup thumbup like liked love loved positive good upvote recommended 👍"
_DOWN = "down thumbsdown thumbdown dislike disliked negative bad downvote notrecommended 👎"
_WORDS = {
    **dict.fromkeys([*TRUE, *_UP.split()], 1.0),
    **dict.fromkeys([*FALSE, *_DOWN.split()], 0.0),
    **dict.fromkeys(["neutral", "mixed", "ok", "okay", "meh"], 0.5),
}
_UNRATED = {*map(normal_name, (*NULLS, *PLACEHOLDERS)), "unrated", "notrated", "norating"}
_NUMBER = re.compile(
    r"(?:rated )?([+-]?\d{1,9}(?:[.,]\d+)?(?:e[+-]?\d\d?)?)"
    r"\s*(?:(?:/|(?:out )?of) ?\d+)?\s*(?:stars?|[★⭐*%])?"
)
_THUMBS_NAME = re.compile("thumb|like|recommend|vote")
_RATING_TYPES = {"rate", "rated", "rating", "review", "reviewed"}
_USUAL_TOPS = (1, 5, 10, 100)
_STRAY_SHARE = 0.02  # of ratings above a scale, which are then slips or codes such as 99
_ENOUGH = 100  # so many ratings reach the top of their scale
_SOME = 30
_RATING = pl.col("rating")


@dataclass(frozen=True)
class RatingScale:
    low: float
    high: float

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2


def rating_numbers(
    rows: Rows, keep: pl.Expr, name: str, source: str, findings: Findings
) -> pl.Expr:
    """Return the column `rating` as numbers. A thumb up is 1, and a thumb down is 0."""
    if (dtype := rows.schema["rating"]).is_numeric() or dtype == pl.Boolean:
        numbers = _RATING.cast(pl.Float32)
        return pl.when(numbers.is_finite()).then(numbers)
    text = _RATING.cast(pl.String)
    counts = dict(rows.counts(text, where=keep).drop_nulls()["rating", COUNT].iter_rows())
    spelled = {cell: _number(cell) for cell in counts}
    if odd := sorted(cell for cell, number in spelled.items() if number is None):
        fault = f"{source}: column {name!r} holds other things than ratings"
        count = sum(counts[cell] for cell in odd)
        if count > 0.1 * sum(counts.values()):
            raise InputError(f"{fault} ({listing(odd, 3)})")
        findings.warnings.append(f"{fault} ({listing(odd, 3)}) in {count_of(count, 'row')}")
    return text.replace_strict(spelled, default=None, return_dtype=pl.Float32).fill_nan(None)


def _number(cell: str) -> float | None:
    text = unicodedata.normalize("NFKC", cell).strip().casefold().replace("\u2212", "-")
    text = text.replace("\ufe0f", "")
    if match := _NUMBER.fullmatch(text):
        return float(match[1].replace(",", "."))
    if re.fullmatch(r"[★⭐*]+(?:1\u20442)?☆*", text):  # NFKC spells a half as 1, a slash and 2
        return len(re.findall("[★⭐*]", text)) + ("1" in text) / 2
    name = normal_name(text)
    return float("nan") if name in _UNRATED else _WORDS.get(name)


def ratings_among_values(rows: Rows, types: pl.Expr, type_names: Sequence[str]) -> Rows:
    """Move the values that are ratings, where a `rate` event has its rating as its value."""
    rating_types = [n for n, name in enumerate(type_names) if normal_name(name) in _RATING_TYPES]
    if not rating_types or "rating" in rows or "value" not in rows:
        return rows
    rates = types.is_in(rating_types)
    return rows.with_columns(
        value=pl.when(~rates).then("value"), rating=pl.when(rates).then("value")
    )


def check_are_users_own(rated: pl.DataFrame, name: str) -> None:
    """Refuse a column that describes the item, as its average rating does."""
    values = rated["rating"].to_numpy()
    pairs, distinct = rated.n_unique(), rated["item_id"].n_unique()
    # A few kinds of item may each get one rating from everyone, but not many.
    constant = pairs == distinct <= len(rated) - _SOME and rated["rating"].n_unique() > 3
    if constant or np.count_nonzero(values * 2 % 1) > len(values) / 3:
        raise InputError(
            f"column {name!r} looks like the items' average ratings, and not each user's own; "
            "if they are the users', name it with --rating-column"
        )


def find_scale(
    given: Floats, name: str, is_named: bool, are_rare: bool, findings: Findings
) -> RatingScale:
    """Return the usual scale that the ratings fit. Their own range may be only a part of it."""
    top = next((t for t in _USUAL_TOPS if np.mean(given > t) <= _STRAY_SHARE), None)
    if top == 1 and given.max() > 1 and not (given <= 0).any():
        top = 5
    if top is None:
        raise InputError(
            f"column {name!r} fits no usual scale of ratings; if it holds ratings, give {_FLAG}"
        )
    fitting = given[given <= top]
    lowest, highest = float(fitting.min()), float(fitting.max())
    if lowest < -1 and lowest >= -top:
        scale = RatingScale(-max(highest, -lowest), max(highest, -lowest))
    elif top == 1:
        # Among other events, a few ratings of 1 alone are likelier stars than thumbs.
        stars = lowest == 1 and are_rare
        stars &= not _THUMBS_NAME.search(plain(name))
        scale = RatingScale(1, 5) if stars else RatingScale(-1 if lowest < 0 else 0, 1)
    else:
        high: float = top
        if len(given) >= _ENOUGH and highest < 0.8 * top and top <= 10:
            high = float(np.ceil(highest))
            findings.warnings.append(
                f"no rating in column {name!r} is above {highest:g}, so that is read as the top "
                f"of the scale; if it isn't, give {_FLAG}"
            )
        scale = RatingScale(0.5 if (fitting % 1 == 0.5).any() and top == 5 else 1, high)
    on_scale = fitting[fitting >= scale.low]
    if not is_named and len(on_scale) >= _SOME and np.mean(on_scale < scale.middle) > 2 / 3:
        raise InputError(
            f"column {name!r} would make most events dislikes, as counts or weights would; if it "
            f"holds ratings, give {_FLAG}"
        )
    return scale


def fit_model(given: Floats, middle: float | None) -> bool:
    """Whether ratings can be on a model's scale. One that has met none assumes 1 to 5."""
    if middle is None:
        return True
    are_thumbs = len(given) >= _SOME and given.min() <= 0 and given.max() == 1
    too_high = np.mean(given > max(2 * middle, 1)) > _STRAY_SHARE and middle != 0
    return not too_high and not (are_thumbs and middle > 1)


def without_unrated(rows: Rows, middle: float | None) -> Rows:
    """Blank 0 and -1 where the scale around this middle starts above them."""
    if middle is None or middle < 1 or 2 * middle in _USUAL_TOPS:
        return rows
    return rows.with_columns(pl.when(_RATING > 0).then(_RATING))


def on_scale(rows: Rows, scale: RatingScale, name: str, findings: Findings) -> Rows:
    """Blank the numbers outside the scale, such as a 0 that means "not rated"."""
    fits = _RATING.is_between(scale.low, scale.high)
    decision = f"the scale is {scale.low:g} to {scale.high:g}"
    if scale == RatingScale(0, 1):
        decision = "the scale is thumbs, with 0 for down and 1 for up"
    decision += f", so a rating below {scale.middle:g} is a dislike"
    if len(outside := rows.counts(_RATING, where=~fits)):
        values = ", ".join(f"{value:g}" for value in outside["rating"].sort()[:3])
        count = count_of(int(outside[COUNT].sum()), "row")
        decision += f"; {values} is read as not rated, in {count}"
    findings.decide(f"ratings in {name!r}", decision, f"{_FLAG}, --no-ratings")
    return rows.with_columns(pl.when(fits).then(_RATING))
