"""A variant takes the fields that only its product's row has."""

import re

import polars as pl

from tigon_offline.config.input import NO_COLUMN, InputOptions
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.opening.table import (
    ID,
    ROW,
    Table,
    attribute_names,
    without_blanks,
)
from tigon_offline.data.reading.roles.catalogue import (
    is_categorical,
    is_identifier,
    is_prose,
    is_title,
)
from tigon_offline.data.reading.roles.names import named, plain
from tigon_offline.data.reading.typing.lists import TAG_NAME

_PARENT = re.compile("(?:post)?parent(?:product|item)?(?:id|sku|code)?")
_PRODUCT = re.compile(
    "(?:product|url)?(?:handle|slug)|urlkey|product|id"
    "|(?:product|parent|group|itemgroup|productgroup|style|master|model)(?:id|code|sku|number|no)"
    "|parent"
)
_MOST = 0.8


def fill_variants(
    frame: pl.DataFrame, table: Table, options: InputOptions, findings: Findings
) -> pl.DataFrame:
    """Also leave out a product's rows that are no variant, such as one for a further image."""
    if options.product_column == NO_COLUMN or (found := _product_rows(frame, options)) is None:
        return frame
    column, heads = found
    frame = without_blanks(frame)
    follows = (heads != pl.int_range(len(frame), eager=True)).fill_null(False)
    variants = frame.filter(follows & frame[ID].is_not_null())
    names = attribute_names(frame)
    priced = any(variants[name].count() for name in names if "price" in plain(name))

    def is_shared(name: str) -> bool:
        if is_prose(name) or is_categorical(name) or TAG_NAME.search(plain(name)):
            return True
        own = is_identifier(name) or "variant" in plain(name) or (priced and "price" in plain(name))
        return not variants[name].count() and (name == column or not own)

    filled = frame.with_columns(
        frame[name].fill_null(frame[name].gather(heads)) for name in filter(is_shared, names)
    )
    if len(variants) and not filled.filter(follows & frame[ID].is_not_null()).equals(variants):
        decision = f"{count_of(len(variants), 'variant')} took the fields of their {column!r}"
        findings.decide(table.name, decision, "--product-column")
    has_variant = heads.is_in(heads.filter(frame[ID].is_not_null()).implode()).fill_null(False)
    extra = frame[ID].is_null() & (follows | has_variant)
    if extra.any():
        findings.skipped.append(
            table.skipped("a product's, but no variant", frame[ROW].filter(extra))
        )
    return filled.filter(~extra)


def _product_rows(frame: pl.DataFrame, options: InputOptions) -> tuple[str, pl.Series] | None:
    """Return the column that names products, and the position of each row's product's row."""
    names = [name for name in attribute_names(frame) if not frame[name].dtype.is_nested()]
    given = options.product_column
    chosen = names if given is None else named(names, given)
    for name in chosen:
        if (given or _PARENT.fullmatch(plain(name))) and (
            found := _parents(frame, name)
        ) is not None:
            return name, found
    titles = [name for name in names if is_title(name)][:1]
    for name in chosen:
        usual = given is not None or bool(_PRODUCT.fullmatch(plain(name)))
        if not usual and name != names[0]:
            continue
        for lead in titles or (names if usual else ()):
            if lead != name and (found := _leaders(frame, name, lead, usual, given)) is not None:
                return name, found
    return None


def _parents(frame: pl.DataFrame, name: str) -> pl.Series | None:
    """Follow a column that quotes another row's ID or SKU."""
    quoted = without_blanks(frame.select(name))[name].cast(pl.String)
    quoted = quoted.str.strip_chars().str.strip_prefix("id:").replace("0", None)
    heads = pl.Series(dtype=pl.UInt32).extend_constant(None, len(frame))
    for other in [ID, *(n for n in attribute_names(frame) if plain(n) in ("id", "sku"))]:
        if other != name and not frame[other].dtype.is_nested():
            known = frame[other].cast(pl.String).to_frame("id").with_row_index()
            known = known.drop_nulls().unique("id", keep="first")
            found = quoted.to_frame("id").join(known, "id", "left", maintain_order="left")
            heads = heads.fill_null(found["index"])
    return heads if heads.count() > quoted.count() / 2 else None


def _leaders(
    frame: pl.DataFrame, name: str, lead: str, usual: bool, given: str | None
) -> pl.Series | None:
    """Group by `name`, if in each group one row alone has a `lead`, such as a title."""
    cells = without_blanks(frame.select(group=name, lead=lead)).with_row_index()
    group, leads = pl.col("group"), pl.col("lead").is_not_null()
    if not cells["lead"].has_nulls() and given is None:
        return None
    if (
        usual
        and (is_title(lead) or given)
        and cells.select((group.is_null() != leads).all()).item()
    ):
        cells = cells.with_columns(group.forward_fill())  # the product is named only once
    sizes = cells.drop_nulls("group").group_by("group").agg(pl.len(), leads.sum())
    led = sizes.filter(pl.col("len") > 1)["lead"] == 1
    if given is None and led.sum() < (max(_MOST * len(led), 1) if usual else max(len(led), 2)):
        return None
    head = pl.col("index").filter(leads).first().over("group")
    return cells.select(pl.when(group.is_not_null()).then(head)).to_series()
