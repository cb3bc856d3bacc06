"""Replays `tigon evaluate`'s requests over HTTP, and counts the lists that differ."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.support.processes import TIGON, Service

TIE = 1e-3  # scores this close may swap places, since a batch rounds differently


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_dir", type=Path)
    parser.add_argument("events", type=Path)
    parser.add_argument("--users", type=int, default=1000)
    options, forwarded = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        lists = Path(folder) / "lists.jsonl"
        command = [*TIGON, "evaluate", options.model_dir, options.events, "--no-baselines"]
        subprocess.run(
            [*command, f"--max-targets={options.users}", f"--lists={lists}", *forwarded], check=True
        )
        lines = list(map(json.loads, lists.read_text().splitlines()))
    same = tied = 0
    with Service(options.model_dir) as service:
        for line in lines:
            items = service.client.post("/recommend", json=line["request"]).json()["items"]
            if [item["item_id"] for item in items] == line["items"]:
                same += 1
            else:
                tied += np.allclose([item["score"] for item in items], line["scores"], 0, TIE)
    different = len(lines) - same - tied
    print(f"{len(lines):,} lists: {same:,} the same, {tied} apart by ties, {different} different")
    raise SystemExit(different > 0)


if __name__ == "__main__":
    main()
