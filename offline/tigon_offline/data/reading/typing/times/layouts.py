"""Text in known strftime layouts."""

import polars as pl

from tigon_offline.data.reading.typing.times.microseconds import in_range, to_microseconds


def by_layout(text: pl.Expr, layout: str, zone: str) -> pl.Expr:
    stamps = text.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
    return to_microseconds(stamps, layout.endswith(("z", "Z", "+00:00", "%+", "%s")), zone)


def by_layouts(text: pl.Series, layouts: list[str], zone: str) -> pl.Series:
    """Parse each value by a layout that fits it, trying the layouts on samples first."""
    parsed = pl.Series(dtype=pl.Int64).extend_constant(None, len(text))
    untried = list(layouts)
    while len(rows := (parsed.is_null() & text.is_not_null()).arg_true()):
        pending = text if len(rows) == len(text) else text.gather(rows)
        sample = pending.gather_every(len(pending) // 200 + 1)
        fitting = next((layout for layout in untried if _parse(sample, layout, zone).count()), None)
        if fitting is None:
            break
        untried.remove(fitting)
        values = _parse(pending, fitting, zone)
        parsed = values if len(rows) == len(text) else parsed.scatter(rows, values)
    return parsed


def _parse(text: pl.Series, layout: str, zone: str) -> pl.Series:
    frame = text.to_frame("text").lazy().select(by_layout(pl.col("text"), layout, zone))
    return in_range(frame.collect().to_series())
