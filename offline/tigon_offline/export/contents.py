"""Writes a trained model's files, and checks the graphs among them against PyTorch."""

import shutil
import time
from dataclasses import asdict

import numpy as np
from safetensors.torch import save

from tigon_models.arrays import Floats, unit_rows
from tigon_models.bundle.files import Bundle, BundleWriter
from tigon_models.bundle.manifest import Manifest, RankingDefaults
from tigon_models.catalogue.bundled import write_attributes
from tigon_models.engines.base import WEIGHTS_FILE, HistoryBatch
from tigon_models.engines.onnx import OnnxEngine
from tigon_models.engines.pytorch import TorchEngine
from tigon_models.engines.selection import open_engine
from tigon_models.networks.gaps import UNKNOWN
from tigon_models.ranking.scorers import weighted_sum
from tigon_models.search.approximate import ApproximateIndex
from tigon_models.search.registered_index import EXACT_COLD_LIMIT
from tigon_models.semantic_ids.trie import fit_widths
from tigon_models.text.embedder import ENCODER_FOLDER
from tigon_offline.export.added import added_times
from tigon_offline.export.graphs import export_graphs
from tigon_offline.export.parity import check_parity
from tigon_offline.reranking.prior import prior_weights, unfitted_hybrid
from tigon_offline.training.batches import Examples
from tigon_offline.training.preparation import Prepared
from tigon_offline.training.trainer import Trained

SAMPLE_QUERIES = 256


def write_contents(
    writer: BundleWriter, prepared: Prepared, trained: Trained, threads: int
) -> Manifest:
    """Write the network beside the catalogue, with a re-ranker that is still to be fitted."""
    generator, warm = trained.generator, prepared.warm_count
    manifest = _manifest(prepared, trained)
    writer.manifest(manifest)
    unit_vectors = unit_rows(trained.vectors)
    writer.array("directions", unit_vectors)
    writer.array("lengths", np.linalg.norm(trained.vectors, axis=1))
    writer.array("texts", unit_rows(trained.scaled_embeddings))
    writer.array("trained_events", trained.event_counts.astype(np.float32))
    prior = prior_weights(list(manifest.hybrid.features), repeats=not prepared.exclude_seen)
    writer.arrays("reranker", weighted_sum(prior))

    (writer.path / WEIGHTS_FILE).write_bytes(save(generator.network.state_dict()))
    types = generator.network.type_vectors
    if (type_vectors := None if types is None else types.numpy(force=True)) is not None:
        writer.array("type_vectors", type_vectors)
    histories = _sample_histories(prepared, trained.vectors, type_vectors)
    example = HistoryBatch._make(array[:8] for array in histories)
    export_graphs(generator, example, writer.path)
    generates = manifest.network.sid_head
    exported = OnnxEngine(writer.path, generates=generates, device="cpu", threads=threads)
    beams = [manifest.defaults.beam] * len(manifest.trie_nodes)
    widths = fit_widths(beams, manifest.trie_nodes, manifest.trie_fanouts) if generates else None
    content = prepared.embeddings[-64:], prepared.field_numbers[-64:]
    served = open_engine(Bundle(writer.path), "onnx", "cpu", threads)
    for engine in (exported, served):
        check_parity(engine, TorchEngine(generator), example, widths, content)

    queries = served.encode(histories).queries
    writer.array("sample_queries", queries)
    limits = prepared.config.ranking.exact_search_limit, EXACT_COLD_LIMIT
    for name, rows, limit in zip(
        ("warm", "cold"), np.split(unit_vectors, [warm]), limits, strict=True
    ):
        if manifest.network.dense_head and len(rows) > limit:
            index = ApproximateIndex.build(
                rows, queries, threads, gpu=prepared.config.device != "cpu"
            )
            writer.array(f"approximate/{name}", index.to_array())
    return manifest


def _manifest(prepared: Prepared, trained: Trained) -> Manifest:
    config, levels = prepared.config, trained.generator.levels
    widths = config.ranking.level_widths
    return Manifest(
        recipe=config.recipe,
        created_at=int(time.time()),
        item_count=len(prepared.catalogue),
        warm_count=prepared.warm_count,
        network=config.network,
        dimensions=prepared.dimensions,
        gaps=prepared.gaps,
        events=prepared.events,
        embedding=prepared.embedding_source,
        coder=prepared.tokenizer.kind,
        trie_nodes=[len(level.code) for level in levels],
        trie_fanouts=[level.fanout for level in levels],
        defaults=RankingDefaults(
            mode=config.default_mode,
            beam=widths[-1] if widths else config.ranking.beam,
            level_widths=widths,
            exclude_seen=prepared.exclude_seen,
        ),
        hybrid=unfitted_hybrid(
            config.ranking.without,
            trained.state.cold_offset or 0.0,
            prepared.gaps.resolution,
            has_context=prepared.log.contexts is not None,
        ),
        trained_on=prepared.trained_on,
        metrics={},
    )


def write_catalogue(writer: BundleWriter, prepared: Prepared) -> None:
    catalogue = prepared.catalogue
    writer.document("item_ids", item_ids := catalogue.item_ids.to_list())
    writer.document("reading", catalogue.reading.to_json())
    writer.document("fields", [asdict(field) for field in prepared.fields])
    added = added_times(catalogue, prepared.learned_log, int(time.time()))
    write_attributes(writer, item_ids, catalogue.iter_attributes, added, catalogue.group_column)
    writer.array("codes", prepared.codes)
    writer.arrays("coder", prepared.tokenizer.arrays())
    writer.array("held_out", prepared.held_out)


def write_encoder(writer: BundleWriter, prepared: Prepared) -> None:
    for name, path in prepared.encoder_files.items():
        (writer.path / ENCODER_FOLDER).mkdir(exist_ok=True)
        shutil.copyfile(path, writer.path / ENCODER_FOLDER / name)


def _sample_histories(
    prepared: Prepared, vectors: Floats, type_vectors: Floats | None
) -> HistoryBatch:
    log = prepared.training_log
    events = np.random.default_rng(0).choice(np.flatnonzero(log.has_history), SAMPLE_QUERIES)
    batch = Examples(log, prepared.gaps, prepared.dimensions, prepared.warm_count).batch(events)
    batch.request[::2] = UNKNOWN
    lines, shape = batch.lines, batch.segments.shape
    pooled = lines.pool(vectors[lines.rows], type_vectors, shape)
    codes = prepared.codes[lines.row_grid(shape)]
    return HistoryBatch(pooled, codes, batch.gaps, batch.segments, batch.request)
