"""Fits a log to the parent's features and semantic IDs, and places the new items among them."""

import math
from dataclasses import replace

import numpy as np

from tigon_models.arrays import Floats, Ints, Mask
from tigon_models.attributes import Field, field_numbers
from tigon_models.bundle.files import Bundle
from tigon_models.bundle.manifest import EventScheme
from tigon_models.errors import InputError
from tigon_models.ranking.event_types import EventTypes
from tigon_models.semantic_ids.quantizers import load_tokenizer
from tigon_models.text.embedder import ENCODER_FOLDER
from tigon_offline.config.schema import Config
from tigon_offline.data.dataset import Catalogue, Dataset, Log
from tigon_offline.data.held_out import describe_split, held_out_keys
from tigon_offline.data.statistics import count_impressions
from tigon_offline.data.stream import renumbered_types
from tigon_offline.features.text import Embeddings, embed_catalogue
from tigon_offline.runtime.progress import Reporter
from tigon_offline.tokenizers.collisions import append_codes
from tigon_offline.tokenizers.fit import code_statistics
from tigon_offline.training.preparation import Prepared, bundle_order
from tigon_offline.training.warm_start import NEW_ITEM, WarmStart
from tigon_offline.updating.parent import FullRunNeeded, log_end
from tigon_offline.updating.split import split_new_events


def prepare_update(
    dataset: Dataset, config: Config, parent: Bundle, threads: int, reporter: Reporter
) -> Prepared:
    manifest, catalogue, since = parent.manifest, dataset.catalogue, log_end(parent)
    log = _with_types(dataset.log, manifest.events)
    split = split_new_events(log, config.split, since, parent.version)
    numbers = {item_id: row for row, item_id in enumerate(parent.document("item_ids"))}
    rows = np.array([numbers.get(item_id, NEW_ITEM) for item_id in catalogue.item_ids])
    was_warm = (rows != NEW_ITEM) & (rows < manifest.warm_count)
    early, warm = (
        was_warm
        | (
            np.bincount(split.log.items[events & split.log.is_interest], None, len(rows))
            >= config.split.min_item_events
        )
        for events in (split.training, split.learned)
    )

    fields = [Field(**field) for field in parent.document("fields")]
    embeddings = _embed(catalogue, fields, config, parent, threads, reporter)
    values = field_numbers(list(catalogue.iter_attributes()), fields)
    codes = _semantic_ids(parent, rows, warm, embeddings.vectors, values, config.seed)
    order, trained_on = bundle_order(codes, warm), describe_split(split, config.split)
    return Prepared(
        config=config,
        catalogue=replace(catalogue, embeddings=None).take(order),
        split=replace(split, log=replace(split.log, items=order.argsort()[split.log.items])),
        held_out=held_out_keys(dataset, split, config.split),
        trained_on=trained_on,
        warm_count=int(warm.sum()),
        early=early[order],
        embeddings=embeddings.vectors[order],
        embedding_source=manifest.embedding,
        encoder_files=embeddings.encoder_files,
        fields=fields,
        field_numbers=values[order],
        codes=codes[order],
        tokenizer=load_tokenizer(manifest.coder, parent.arrays("coder")),
        tokenizer_statistics=code_statistics(codes[warm], tuple(manifest.dimensions.code_sizes)),
        gaps=manifest.gaps,
        events=_events(manifest.events, dataset.log),
        impressions=count_impressions(dataset, trained_on["last_timestamp"])[order],
        dimensions=manifest.dimensions,
        exclude_seen=manifest.defaults.exclude_seen,
        start=WarmStart(parent, since, np.where(was_warm, rows, NEW_ITEM)[order]),
    )


def _with_types(log: Log, scheme: EventScheme) -> Log:
    """Number the types as the parent does when it serves."""
    types = renumbered_types(log, EventTypes(scheme, token_count=0))
    return replace(log, types=types if scheme.types else None, type_names=tuple(scheme.types))


def _events(scheme: EventScheme, log: Log) -> EventScheme:
    """The network keeps its tokens, but the log's new names take effect."""
    return replace(scheme, kinds=log.scheme.kinds.knowing(scheme.types))


def _embed(
    catalogue: Catalogue,
    fields: list[Field],
    config: Config,
    parent: Bundle,
    threads: int,
    reporter: Reporter,
) -> Embeddings:
    """Use the parent's own copy of the encoder, so that nothing is downloaded."""
    source, name = parent.manifest.embedding, f"version {parent.version}"
    columns = {*source.text_columns, *(field.column for field in fields)}
    if lacking := sorted(columns.difference(catalogue.attributes.columns)):
        raise InputError(
            f"--update: {name} reads the catalogue's {', '.join(lacking)}, which this one lacks: "
            "give it with --items, or train without --update"
        )
    if source.kind == "given" and catalogue.embeddings is None:
        raise InputError(f"--update: {name} needs your embeddings: give them with --items")
    chosen = config.input.text_columns, config.input.field_columns
    if chosen[0] is not None and source.kind != "given" and chosen[0] != (*source.text_columns,):
        raise FullRunNeeded(f"{name} reads other text columns")
    if chosen[1] is not None and not {field.column for field in fields} <= set(chosen[1]):
        raise FullRunNeeded(f"{name} reads other field columns")

    text = config.text
    if source.kind == "onnx":
        settled = {"column_names": source.column_names, "with_hashed": source.with_hashed}
        own = {"encoder": str(parent.root / ENCODER_FOLDER), "multilingual": False}
        text = text.model_copy(update=settled | own)
    if source.kind != "none":
        catalogue = replace(catalogue, text_columns=tuple(source.text_columns))
    embeddings = embed_catalogue(catalogue, text, threads, reporter)
    if embeddings.source.fingerprint != source.fingerprint:
        raise FullRunNeeded(f"the items' text or embeddings are of another kind than {name} read")
    return embeddings


def _semantic_ids(
    parent: Bundle, rows: Ints, warm: Mask, embeddings: Floats, fields: Ints, seed: int
) -> Ints:
    """Keep the parent's codes. An item that turns warm gets a free one, under its own prefix."""
    manifest, stored = parent.manifest, parent.array("codes")
    *sizes, last_size = manifest.dimensions.code_sizes
    reserved, new = last_size - 1, rows == NEW_ITEM  # the last code is the cold items'
    codes = stored[rows].astype(np.int64)
    tokenizer = load_tokenizer(manifest.coder, parent.arrays("coder"))
    codes[new, :-1], codes[new, -1] = tokenizer.prefixes(embeddings[new], fields[new]), reserved
    if not (placed := warm & (codes[:, -1] == reserved)).any():
        return codes
    taken = _without_gaps(codes[warm & ~placed])
    if len(taken) + placed.sum() > math.prod(sizes) * reserved:
        raise FullRunNeeded(f"no semantic IDs are free for {placed.sum():,} new items")
    prefixes = codes[placed, :-1]
    blank = ~embeddings[placed].any(axis=1)  # these are all alike, and would share one prefix
    prefixes[blank] = np.random.default_rng(seed).integers(sizes, size=(blank.sum(), len(sizes)))
    codes[placed] = append_codes(taken, prefixes, tuple(sizes), reserved)
    return codes


def _without_gaps(codes: Ints) -> Ints:
    """Count as taken the codes that dropped items left below others, since new ones go on top."""
    prefixes, groups = np.unique(codes[:, :-1], axis=0, return_inverse=True)
    loads = np.zeros(len(prefixes), dtype=np.int64)
    np.maximum.at(loads, groups, codes[:, -1] + 1)
    last = np.arange(loads.sum()) - np.repeat(loads.cumsum() - loads, loads)
    return np.column_stack([np.repeat(prefixes, loads, axis=0), last])
