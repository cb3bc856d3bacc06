"""Choose the catalogue's column that says which items are variants of one product."""

from dataclasses import replace

import polars as pl

from tigon_offline.config.input import NO_COLUMN, InputOptions
from tigon_offline.data.dataset import Catalogue
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.roles.catalogue import all_names, given_columns, is_title
from tigon_offline.data.reading.roles.names import GROUP, named, plain

_NO_GROUP = ["", "0", "0.0", "-1"]  # what shops write for a product without variants
_MOST_VARIANTS = 60  # on average; a category has more items


def with_groups(catalogue: Catalogue, options: InputOptions, findings: Findings) -> Catalogue:
    frame, given = catalogue.attributes, options.group_column
    if given == NO_COLUMN and given not in frame:
        return catalogue
    if given is not None:
        (name,) = given_columns(all_names(frame), [given], GROUP.flag)
        return replace(catalogue, group_column=name)
    names = [column.name for column in frame if not column.dtype.is_nested()]
    products = named(names, options.product_column or "")
    while found := next(iter(products), None) or GROUP.likeliest(names):
        if groups := _count_groups(catalogue, found, is_sure=found in products):
            decision = f"items with the same {found!r} are variants of one product"
            findings.decide("catalogue", f"{decision}, in {count_of(groups, 'group')}", GROUP.flag)
            return replace(catalogue, group_column=found)
        names.remove(found)
        products = []
    return catalogue


def _count_groups(catalogue: Catalogue, name: str, *, is_sure: bool) -> int:
    """Count the groups of several items. There are none if they look like categories."""
    frame = catalogue.attributes
    titles = [n for n in frame.columns if is_title(n) and frame[n].dtype == pl.String]
    title = frame[titles[0]] if titles else pl.lit(None, pl.String)
    cells = frame.select(group=pl.col(name).cast(pl.String), title=title)
    cells = cells.filter(~pl.col("group").is_in(_NO_GROUP))
    is_parent = pl.col("group").is_in(catalogue.item_ids.implode())
    words = pl.col("title").str.to_lowercase().str.extract_all(r"\w+").list.unique()
    groups = (
        cells.group_by("group")
        .agg(
            pl.len(),
            titled=pl.col("title").count(),
            shared=words.explode().drop_nulls().unique_counts().max(),
        )
        .filter((pl.col("len") > 1) | is_parent)
    )
    if is_sure or plain(name) in GROUP.tiers[0].split():
        return len(groups)
    # Variants have a word of their titles in common.
    unlike = groups.filter(pl.col("shared") < pl.col("titled") * 0.75)
    if groups["len"].sum() > _MOST_VARIANTS * len(groups) or len(unlike) > len(groups) / 2:
        return 0
    return len(groups)
