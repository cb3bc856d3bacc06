"""Everything that comes before the network trains: the split, features and semantic IDs."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tigon_models.arrays import Floats, Ints, Mask
from tigon_models.attributes import Field
from tigon_models.bundle.manifest import EmbeddingSource, EventScheme
from tigon_models.errors import InputError
from tigon_models.networks.architecture import Dimensions
from tigon_models.networks.gaps import GapScheme
from tigon_models.ranking.event_types import EventTypes
from tigon_models.semantic_ids.quantizers import Tokenizer, load_tokenizer
from tigon_models.semantic_ids.trie import trie_order
from tigon_offline.config.schema import Config
from tigon_offline.data.dataset import Catalogue, Dataset, Log
from tigon_offline.data.held_out import describe_split, held_out_keys
from tigon_offline.data.splits import Split, hide_items, split_log
from tigon_offline.data.statistics import count_impressions, repeat_share
from tigon_offline.features.fields import fit_fields
from tigon_offline.features.needed_text import needed_embeddings
from tigon_offline.runtime.checkpoints import Checkpoint, Checkpoints, grouped
from tigon_offline.runtime.distributed import ProcessGroup
from tigon_offline.runtime.progress import Reporter
from tigon_offline.runtime.time_budget import TimeBudget
from tigon_offline.tokenizers.fit import SemanticIds, fit_tokenizer
from tigon_offline.training.warm_start import WarmStart

RICH_IN_REPEATS = 0.05
TOKENIZER_SHARE = 0.2  # of the time left


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """Items are in the bundle's order: warm ones as the trie has them, then cold ones."""

    config: Config
    catalogue: Catalogue
    split: Split
    held_out: Ints
    trained_on: dict[str, Any]
    warm_count: int
    early: Mask  # [items], those that are warm without the events that the model catches up on
    embeddings: Floats
    embedding_source: EmbeddingSource
    encoder_files: dict[str, Path]
    fields: list[Field]
    field_numbers: Ints
    codes: Ints
    tokenizer: Tokenizer
    tokenizer_statistics: dict[str, Any]
    gaps: GapScheme
    events: EventScheme
    impressions: Ints  # [items], which the log comes without
    dimensions: Dimensions
    exclude_seen: bool
    start: WarmStart | None = None  # for an update

    @property
    def log(self) -> Log:
        return self.split.log

    @property
    def training_log(self) -> Log:
        return self.log.keep(self.split.training)

    @cached_property
    def learned_log(self) -> Log:
        return self.log.keep(self.split.learned)

    @property
    def dataset(self) -> Dataset:
        return Dataset(self.log, self.catalogue)


def prepare(
    dataset: Dataset,
    config: Config,
    threads: int,
    process_group: ProcessGroup,
    checkpoints: Checkpoints,
    budget: TimeBudget,
    reporter: Reporter,
) -> Prepared:
    split = split_log(dataset.log, config.split, catches_up=config.training.catch_up > 0)
    held_out = held_out_keys(dataset, split, config.split)
    trained_on = describe_split(split, config.split)
    split, catalogue = hide_items(split, dataset.catalogue, config.split.hidden_items)
    impressions = count_impressions(dataset, trained_on["last_timestamp"])
    impressions = impressions[dataset.catalogue.item_ids.is_in(catalogue.item_ids.implode())]
    log = split.log.keep(split.training)
    early, warm = (
        np.bincount(split.log.items[events & split.log.is_interest], minlength=len(catalogue))
        >= config.split.min_item_events
        for events in (split.training, split.learned)
    )
    if not (log.is_target & early[log.items]).any():
        raise InputError(
            "nothing is left to train on: no user has two training visits once --split and "
            "split.min_item_events are applied"
        )
    # Codes can't be pooled, so a network that reads them gives each line a position.
    pools = not config.network.code_input and len(log.visit_offsets) <= len(log)
    starts = log.visit_offsets[:-1] if pools else np.arange(len(log))
    lengths = np.diff(starts.searchsorted(log.offsets))
    gaps = np.delete(np.diff(log.timestamps, prepend=0)[starts], lengths.cumsum() - lengths)
    scheme = GapScheme.fit(config.gap_edges, gaps, int(log.timestamps[0]))
    del starts, gaps

    checkpoint = checkpoints.load("tokenizer")
    hashed = checkpoint.values.get("hashed", False) if checkpoint else None
    embeddings = process_group.from_main(
        lambda: needed_embeddings(catalogue, config, threads, budget, reporter, hashed=hashed)
    )
    if embeddings.source.kind == "none" and config.reads_text:
        reporter.say("The items have no text and no embeddings: all new items will look alike.")
    fields, numbers = fit_fields(catalogue, early)
    field_sizes = [field.size for field in fields]

    if checkpoint is None:
        if process_group.is_main:
            with reporter.stage("Semantic IDs") as advance:
                fitted = fit_tokenizer(
                    config.tokenizer,
                    embeddings=embeddings.vectors,
                    fields=numbers,
                    field_sizes=field_sizes,
                    warm=early,
                    late=warm & ~early,
                    log=log.interest(),
                    seed=config.seed,
                    device=process_group.device,
                    seconds=budget.share_of_rest(TOKENIZER_SHARE),
                    on_progress=advance,
                )
            checkpoints.save("tokenizer", _checkpoint(fitted, embeddings.source, budget))
        checkpoint = checkpoints.load("tokenizer")
    assert checkpoint is not None
    budget.resume_at(checkpoint.values["seconds"])
    codes, sizes = checkpoint.arrays["codes"], checkpoint.values["sizes"]
    if (widths := config.ranking.level_widths) and len(widths) != len(sizes):
        raise InputError(f"ranking.level_widths: give one for each of the {len(sizes)} levels")

    order = bundle_order(codes, warm)
    exclude_seen = config.ranking.exclude_seen
    return Prepared(
        config=config,
        catalogue=replace(catalogue, embeddings=None).take(order),
        split=replace(split, log=split.log.renumbered(order.argsort())),
        held_out=held_out,
        trained_on=trained_on,
        warm_count=int(warm.sum()),
        early=early[order],
        embeddings=embeddings.vectors[order],
        embedding_source=embeddings.source,
        encoder_files=embeddings.encoder_files,
        fields=fields,
        field_numbers=numbers[order],
        codes=codes[order],
        tokenizer=load_tokenizer(config.tokenizer.kind, checkpoint.group("coder")),
        tokenizer_statistics=checkpoint.values["statistics"],
        gaps=scheme,
        events=split.log.scheme,
        impressions=impressions[order],
        dimensions=Dimensions(
            history=config.history or _fitting_history(lengths),
            code_sizes=sizes,
            embedding_width=embeddings.source.width,
            field_sizes=field_sizes,
            gap_token_count=scheme.token_count,
            type_count=EventTypes.token_count(split.log.scheme) * config.network.type_input,
            pools_visits=pools,
        ),
        exclude_seen=repeat_share(log) < RICH_IN_REPEATS if exclude_seen is None else exclude_seen,
    )


def _checkpoint(ids: SemanticIds, source: EmbeddingSource, budget: TimeBudget) -> Checkpoint:
    values = {"sizes": list(ids.sizes), "statistics": ids.statistics, "seconds": budget.elapsed}
    values["hashed"] = source.kind == "hashed"
    return Checkpoint({"codes": ids.codes, **grouped("coder", ids.tokenizer.arrays())}, values)


def bundle_order(codes: Ints, warm: Mask) -> Ints:
    rows = np.flatnonzero(warm)
    return np.concatenate([rows[trie_order(codes[rows])], np.flatnonzero(~warm)])


def _fitting_history(lengths: Ints) -> int:
    """Enough for 19 users in 20, in steps of 8, from 24 to 64 positions."""
    return int(np.clip(8 * np.ceil(np.quantile(lengths, 0.95) / 8), 24, 64))
