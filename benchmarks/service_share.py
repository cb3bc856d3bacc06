"""What a request costs the service outside its ranker, which here gives a ready answer.

    python -m benchmarks.service_share MODEL_DIR [OTHER_CHECKOUT]

The figures are the worker's CPU time, so they hold on a busy machine too.
"""

import json
import os
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.load import post, send_all
from benchmarks.runs import print_table
from tests.support import processes
from tests.support.rough_clients import cpu_seconds
from tigon_models.bundle.directory import ModelDirectory

ROUNDS = 3
SERVE = """
import sys
sys.path[:0] = [sys.argv[1] + part for part in ("", "/models", "/offline", "/service")]
del sys.argv[1]
from tigon.cli.main import main
from tigon_models.query import RankedItem, Recommendation
from tigon_models.ranker import STAGES, Ranker

def ready(ranker, queries, timings=None):
    items = [RankedItem(each, 1 / 3, "dense") for each in ranker.catalogue.item_ids[:10]]
    ({} if timings is None else timings).update(dict.fromkeys(STAGES, 1e-4))
    return [Recommendation(items, ranker.bundle.version) for _ in queries]

Ranker.recommend_many = ready
main()
"""


def main(model: Path, checkouts: list[Path]) -> None:
    item_ids, now = ModelDirectory(model).open().document("item_ids"), int(time.time())

    def events(count: int, **fields: object) -> list[dict[str, object]]:
        times = range(now - 60 * count, now, 60)
        return [
            {"item_id": item_ids[time % len(item_ids)], "timestamp": time, **fields}
            for time in times
        ]

    typed = {"event_type": "purchase", "order_id": "A17", "quantity": 1, "value": 9.5}
    cases = {
        "20 events, alone": ({"history": events(20)}, 1, 1000),
        "20 events, 64 clients": ({"history": events(20)}, 64, 3000),
        "1,000 events, alone": ({"history": events(1000)}, 1, 150),
        "1,000 typed events, alone": ({"history": events(1000, **typed)}, 1, 100),
        "A stored user, alone": ({"user_id": "ann"}, 1, 500),
        "A stored user, 64 clients": ({"user_id": "ann"}, 64, 2000),
    }
    with ExitStack() as stack:
        services = []
        for checkout in checkouts:
            processes.TIGON = [sys.executable, "-c", SERVE, os.fspath(checkout.resolve())]
            services.append(service := stack.enter_context(processes.Service(model)))
            sent = json.dumps({"events": events(20, user_id="ann")})
            service.client.post("/events", content=sent).raise_for_status()

        def microseconds(
            service: processes.Service, body: object, clients: int, count: int
        ) -> float:
            started = cpu_seconds(service)
            send_all(service.port, [post("/recommend", body)] * count, clients)
            return 1e6 * (cpu_seconds(service) - started) / count

        rows = []
        for name, case in cases.items():
            rounds = [[microseconds(service, *case) for service in services] for _ in range(ROUNDS)]
            rows.append([name, *(f"{each:.0f}" for each in np.median(rounds, axis=0))])
    print_table(["Request, µs of CPU", *map(str, checkouts)], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(), *map(Path, sys.argv[2:])])
