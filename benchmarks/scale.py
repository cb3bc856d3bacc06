"""How cost grows with the catalogue, the cold set and the log. All its data is simulated."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from benchmarks.latency import ROUNDS, as_requests, lone_ms, long_histories, median_ms
from benchmarks.runs import Run, train_once
from benchmarks.simulated import EVENTS_PER_USER, simulate_embeddings, write_simulated
from tests.support.processes import Service
from tigon_models.catalogue.items import ItemRecord
from tigon_models.query import Query
from tigon_models.ranker import Ranker

SMALL = 12_000
FEW_COLD = 100


def simulated_run(work: Path, items: int, epochs: int = 1, steps: int | None = None) -> Run:
    data = work / f"simulated-{items}"
    if not (data / "items.parquet").exists():
        write_simulated(data, items, items * EVENTS_PER_USER)
    if steps is not None:
        return train_once(data, data / f"model-{steps}-steps", threads=1, training__steps=steps)
    return train_once(data, data / "model", threads=1, training__epochs=epochs)


def kept_of_exact(ranker: Ranker, indexes: Sequence[object], queries: list[Query]) -> float:
    """Return the share of exact search's top 10 that the approximate indexes also give."""

    def lists() -> list[set[str]]:
        return [{item.item_id for item in ranker.recommend(query).items} for query in queries]

    found, approximations = lists(), [index.approximate for index in indexes]
    for index in indexes:
        index.approximate = None
    exact = lists()
    for index, approximate in zip(indexes, approximations, strict=True):
        index.approximate = approximate
    return float(np.mean([len(a & b) / len(b) for a, b in zip(found, exact, strict=True)]))


def with_cold_items(run: Run, count: int) -> Ranker:
    ranker = run.ranker()
    vectors = simulate_embeddings(np.arange(count) * 7919 % SMALL, SMALL, seed=3)
    encoder = ranker.embedder.fingerprint
    records = [
        ItemRecord(item_id=f"new-{number}", registered_at=1, embedding=vector, encoder=encoder)
        for number, vector in enumerate(vectors)
    ]
    ranker.catalogue.apply(ranker.catalogue.prepare(records))
    ranker.catalogue.registered_index.wait()
    return ranker


def measure_scale(work: Path, items: int, seconds: float, steps: int | None) -> list[list[str]]:
    small, large = simulated_run(work, SMALL, 5), simulated_run(work, items, steps=steps)
    queries = {run: long_histories(run, EVENTS_PER_USER - 1) for run in (small, large)}
    with Service(small.directory) as first, Service(large.directory) as second:
        loads = [
            (first.port, as_requests(queries[small])),
            (second.port, as_requests(queries[large])),
        ]
        rounds = [[lone_ms(*load, seconds) for load in loads] for _ in range(ROUNDS)]
        p50 = dict(zip((small, large), np.median(rounds, axis=0), strict=True))
        memory = psutil.Process(second.process.pid).memory_info()
    ranker = large.ranker()
    dense = [replace(query, mode="dense") for query in queries[large]]
    kept = [
        kept_of_exact(ranker, [ranker.catalogue.warm_index], each)
        for each in (dense, queries[large])
    ]

    many_cold = items // 10
    few, many = with_cold_items(small, FEW_COLD), with_cold_items(small, many_cold)
    rounds = [[median_ms(r.recommend, queries[small]) for r in (few, many)] for _ in range(ROUNDS)]
    few_ms, many_ms = np.median(rounds, axis=0)
    cold_only = [replace(query, min_new_share=1.0, mode="dense") for query in queries[small]]
    kept_cold = kept_of_exact(many, [many.catalogue.registered_index], cold_only)

    private = (memory.rss - memory.shared) / 1e6
    rows = [
        [
            f"p50 over HTTP at {items:,} items against {SMALL:,}",
            f"{p50[large]:.2f} ms against {p50[small]:.2f} ms",
            f"{p50[large] / p50[small]:.1f}x",
        ],
        [
            "Share of the exact top 10 kept there: `dense`, `hybrid`",
            f"{kept[0]:.1%}, {kept[1]:.1%}",
            "",
        ],
        [
            "Memory of that worker: private, shared",
            f"{private:.0f} MB, {memory.shared / 1e6:.0f} MB",
            "",
        ],
        [
            f"p50 of ranking with {many_cold:,} cold items against {FEW_COLD}",
            f"{many_ms:.2f} ms against {few_ms:.2f} ms",
            f"{many_ms / few_ms:.1f}x",
        ],
        ["Share of the exact top 10 cold items kept", f"{kept_cold:.1%}", ""],
        [
            f"Training on {items * EVENTS_PER_USER:,} events and {items:,} items: peak memory",
            f"{large.peak_bytes / 1e9:.1f} GB",
            "",
        ],
    ]
    if steps is None:
        tenth = simulated_run(work, items // 10)
        rows.append(
            [
                "One epoch's CPU time against a tenth of the data, and per event",
                f"{large.cpu_seconds:.0f} s against {tenth.cpu_seconds:.0f} s",
                f"{large.cpu_seconds / tenth.cpu_seconds / 10:.2f}x",
            ]
        )
    return rows
