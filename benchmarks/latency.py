"""A lone request on a real log, against `transformers` in the same run."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np

from benchmarks.load import HOST, closed_loop, post
from benchmarks.runs import Run, print_table, train_once
from tests.support.processes import Service, free_port, wait_until
from tigon_models.query import Query
from tigon_models.ranker import STAGES, Ranker
from tigon_models.ranking.history import read_history
from tigon_models.ranking.network_input import network_input
from tigon_offline.data.dataset import Catalogue
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.evaluation.cases import Cases

HISTORY, BEAM = 20, 20
CLIENTS = 64
ROUNDS = 5  # a figure and its baseline take turns, so that a machine's moods touch both
ITEMS_A_SECOND = 20


def long_histories(run: Run, length: int = HISTORY, count: int = 500) -> list[Query]:
    dataset, _ = read_dataset(run.events)
    cases = Cases(dataset, np.flatnonzero(dataset.log.positions >= length)).sample(count)
    return [
        Query(item_ids=query.item_ids[-length:], timestamps=query.timestamps[-length:])
        for query in cases.queries()
    ]


def as_requests(queries: list[Query]) -> list[bytes]:
    histories = (zip(query.item_ids, query.timestamps, strict=True) for query in queries)
    bodies = [[{"item_id": i, "timestamp": t} for i, t in history] for history in histories]
    return [post("/recommend", {"history": history, "k": 10}) for history in bodies]


def median_ms(call: Callable[[Query], object], queries: list[Query]) -> float:
    times = []
    for query in [*queries[:3], *queries]:
        started = time.perf_counter()
        call(query)
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times[3:]))


def lone_ms(port: int, requests: list[bytes], seconds: float) -> float:
    closed_loop(port, requests, 1, 0.5)
    return 1000 * float(np.median(closed_loop(port, requests, 1, seconds)))


def stock_generate(ranker: Ranker, queries: list[Query]) -> Callable[[Query], None]:
    """Return `transformers`' `generate` on a ranker's weights, with its inputs made beforehand."""
    import torch
    from safetensors.torch import load_file

    from tests.support.reference_t5 import reference_t5
    from tigon_models.engines.base import WEIGHTS_FILE
    from tigon_models.networks.backbones import build_network
    from tigon_models.networks.base import Histories

    torch.set_num_threads(1)
    manifest = ranker.bundle.manifest
    network = build_network(manifest.network, manifest.dimensions).eval()
    network.load_state_dict(load_file(ranker.bundle.path / WEIGHTS_FILE))
    reference, levels = reference_t5(network), len(manifest.dimensions.code_sizes)

    def embedded(query: Query) -> torch.Tensor:
        histories = network_input([read_history(query, ranker.model)], ranker.model)
        return network.embed(Histories(*map(torch.tensor, histories)))[0]

    @torch.inference_mode()
    def generate(query: Query) -> None:
        reference.generate(
            inputs_embeds=inputs[id(query)],
            num_beams=BEAM,
            num_return_sequences=BEAM,
            min_new_tokens=levels,
            max_new_tokens=levels,
            use_cache=True,
        )

    with torch.inference_mode():
        inputs = {id(query): embedded(query) for query in queries}
    return generate


@contextmanager
def bare_service() -> Iterator[int]:
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.bare_service:app", "--host", HOST]
    process = subprocess.Popen([*command, "--port", str(port), "--log-level", "warning"])

    def answers() -> bool:
        try:
            return httpx.get(f"http://{HOST}:{port}/docs", trust_env=False).is_success
        except httpx.TransportError:
            return False

    try:
        wait_until(answers)
        yield port
    finally:
        process.terminate()
        process.wait()


def registrations(catalogue: Catalogue, count: int) -> list[bytes]:
    """Copies of real items under new IDs, so that the text encoder has real work."""
    catalogue = catalogue.take(np.arange(count))
    items = ({**row, "item_id": f"new-{n}"} for n, row in enumerate(catalogue.iter_attributes()))
    return [post("/items", {"items": [item]}) for item in items]


def measure_latency(data: Path, work: Path, seconds: float) -> list[list[str]]:
    model = train_once(data / "beauty", work / "beauty-0", "--split=leave-one-out")
    # Speed doesn't depend on how well the weights are trained.
    untrained = {"training__steps": 2, "tokenizer__rqvae_steps": 200}
    liger = train_once(
        data / "beauty", work / "liger-brief", "--recipe=liger", "--max-minutes=1", **untrained
    )
    queries = long_histories(model)
    requests = as_requests(queries)
    t5 = liger.ranker()
    generate = stock_generate(t5, few := queries[:10])

    with Service(model.directory) as service:
        port = service.port
        lone = [
            (
                median_ms(t5.recommend, few),
                median_ms(generate, few),
                lone_ms(port, requests, seconds),
            )
            for _ in range(ROUNDS)
        ]
        ours, theirs, round_trip = np.median(lone, axis=0)
        stages = [[stage, f"{_stage_ms(service, stage):.2f}"] for stage in STAGES]
    print_table(["Stage of a lone request", "ms"], stages)
    return [
        [
            "`liger` recipe against `generate`",
            f"{ours:.1f} ms against {theirs:.1f} ms",
            f"{theirs / ours:.1f}x faster",
        ],
        [
            "Default recipe over HTTP against `generate`",
            f"{round_trip:.2f} ms against {theirs:.1f} ms",
            f"{theirs / round_trip:.0f}x faster",
        ],
    ]


def _stage_ms(service: Service, stage: str) -> float:
    total, count = (
        service.metric(f"tigon_stage_duration_seconds_{part}", stage=stage)
        for part in ("sum", "count")
    )
    return 1000 * total / count
