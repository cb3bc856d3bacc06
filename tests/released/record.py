"""Records what a release gives its users. Run it once, with the release's code importable:

    python -m tests.released.record tests/released/COMMIT

It needs `redis-server`. A recorded folder is never edited or recorded again.
"""

import json
import lzma
import random
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import closing
from pathlib import Path

import tigon
from tests.released import features, scenario, simulation, surfaces, traffic
from tests.released.answers import ANYTHING, ask
from tests.released.redis_contents import read_contents
from tests.released.release import MAIN_MODEL, SHOP_MODEL
from tests.support.processes import TIGON, RedisServer, Service, clean_environment

TINY = {
    "text.encoder": "hashed",
    "threads": 1,
    "history": 8,
    "split.kind": "leave-one-out",
    "split.min_item_events": 3,
    "network.width": 16,
    "network.layers": 1,
    "network.heads": 2,
    "network.head_width": 8,
    "network.feed_forward": 32,
    "network.dropout": 0.0,
    "network.input_dropout": 0.1,
    "network.projection": "linear",  # LIGER's MLP alone would outweigh all the fixtures
    "training.batch_size": 128,
    "training.steps": 150,
    "training.learning_rate": 0.01,
    "tokenizer.rqvae_steps": 40,
    "tokenizer.rqvae_hidden": [16],
    "tokenizer.rqvae_width": 8,
    "tokenizer.famae_steps": 20,
    "tokenizer.famae_batch_size": 32,
    "tokenizer.famae_width": 8,
    "tokenizer.famae_layers": 1,
    "tokenizer.famae_history": 4,
}
MODELS = {
    MAIN_MODEL: ("events.csv", {"training.calibration_share": 0.1}),
    "repeats": ("repeats.csv", {}),
    SHOP_MODEL: ("visits.csv", {"split.kind": "time"}),
    "liger-chrono": ("events.csv", {"recipe": "liger-chrono"}),
    "chronosid": ("events.csv", {"recipe": "chronosid", "ranking.level_widths": [6, 12, 20]}),
    "dense-indexed": ("events.csv", {"network.sid_head": False, "ranking.exact_search_limit": 16}),
}
EVALUATIONS = {
    MAIN_MODEL: ["--analyses", "--analysis-targets", "40"],
    "repeats": ["--now", "given"],
    SHOP_MODEL: ["--replay"],
    "liger-chrono": ["--seen", "removed"],
    "chronosid": ["--seen", "kept"],
}
FEATURE_MODELS = MAIN_MODEL, "repeats", SHOP_MODEL
BATCH = 80  # more than the ranker takes at once


def run(*arguments):
    command = [*TIGON, *map(str, arguments)]
    return subprocess.run(
        command, env=clean_environment(), check=True, stdout=subprocess.PIPE
    ).stdout


def write_json(path, document):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document, indent=1) + "\n", "utf-8")


def exchange(client, name, method, path, body):
    request = {"name": name, "method": method, "path": path, "body": body}
    return request | ask(client, method, path, body)


def record_rankings(client, phase):
    requests = scenario.rankings(random.Random(phase))
    kept = [exchange(client, f"{phase}: {name}", "POST", *each) for name, each in requests.items()]
    served = [e["body"] for e in kept if e["path"] == "/recommend" and e["status"] == 200]
    batch = {"requests": random.Random(phase).sample(served, min(BATCH, len(served)))}
    return [*kept, exchange(client, f"{phase}: batch", "POST", "/recommend/batch", batch)]


def record_exchanges(client):
    def send(phase, requests):
        return [exchange(client, f"{phase}: {each[0]} {each[1]}", *each) for each in requests]

    (about,) = send("trained", [("GET", "/model", None)])
    about["answer"] |= dict.fromkeys(about["answer"].keys() & {"engine", "device"}, ANYTHING)
    return [
        *(about, *record_rankings(client, "trained"), *send("refused", scenario.REFUSALS)),
        *send("editing", scenario.EDITS),
        *(*send("edited", scenario.LOOK_UPS), *record_rankings(client, "edited")),
    ]


def record_service(model, out, scratch):
    store = scratch / f"{model.name}.db"
    with Service(model, store=store) as service:
        exchanges = record_exchanges(service.client)
        if model.name == MAIN_MODEL:
            write_json(out / "surfaces/metrics.json", surfaces.metrics(service.client))
            write_json(out / "surfaces/pages.json", surfaces.pages(service.client))
            write_json(out / "surfaces/openapi.json", service.client.get("/openapi.json").json())
    (out / "answers").mkdir(exist_ok=True)
    with lzma.open(out / f"answers/{model.name}.jsonl.xz", "wt", encoding="utf-8") as file:
        file.writelines(json.dumps(each) + "\n" for each in exchanges)
    return store


def record_stores(model, sqlite_store, out, scratch):
    run("items", "export", model, "--store", sqlite_store, "--out", out / "backup.jsonl")
    copy_database(sqlite_store, out / "store.db")
    with RedisServer(scratch / "redis") as redis, Service(model, store=redis.url) as service:
        for method, path, body in scenario.EDITS:
            service.client.request(method, path, json=body).raise_for_status()
        write_json(out / "redis.json", read_contents(redis.client))


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    shutil.copyfile(source, target)


def record_traffic(model, store, path):
    """Run a day of the shop on a store, and write down what the store then says."""
    with Service(model, store=store, snapshot_seconds=0.2) as service:
        traffic.send(service.client)
        time.sleep(3)  # for the count of lists and the snapshot, which are stored now and then
        write_json(path, {"recorded_at": time.time()} | traffic.read(service.client))


def record_shop(out, scratch):
    model, files = scratch / SHOP_MODEL, (out / "visits.csv", out / "items.csv")
    variant = tigon.train(*files, out=model, settings=TINY | {"seed": 1}, activate=False).version
    run("experiment", "start", model, variant, "--share", 0.5)
    folder, store = out / "traffic", scratch / "traffic.db"
    record_traffic(model, store, folder / "sqlite.json")
    run("items", "export", model, "--store", store, "--out", folder / "backup.jsonl")
    copy_database(store, folder / "store.db")
    with RedisServer(scratch / "traffic-redis") as redis:
        record_traffic(model, redis.url, folder / "redis.json")
        write_json(folder / "redis-contents.json", read_contents(redis.client))


def pack(models, path):
    """Compressed, since a bundle holds its largest arrays twice and they are mostly zeros."""

    def without_owner(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(path, "w:xz", preset=9) as archive:
        for name in MODELS:
            archive.add(models / name, name, filter=without_owner)


def record(out, scratch):
    out.mkdir()
    simulation.write_csv(simulation.catalogue(), out / "items.csv")
    simulation.write_csv(simulation.purchases(300), out / "events.csv")
    simulation.write_csv(simulation.purchases(150, repeats=6), out / "repeats.csv")
    simulation.write_csv(simulation.visits(150), out / "visits.csv")
    write_json(out / "surfaces/documented.json", surfaces.documented(Path.cwd()))
    for name, surface in surfaces.IN_PROCESS.items():
        write_json(out / f"surfaces/{name}.json", surface())
    for name, (log, settings) in MODELS.items():
        model, items = scratch / name, out / "items.csv"
        tigon.train(out / log, items, out=model, settings=TINY | settings, quiet=True)
        store = record_service(model, out, scratch)
        if name == MAIN_MODEL:
            record_stores(model, store, out, scratch)
        if options := EVALUATIONS.get(name):
            result = json.loads(
                run("evaluate", model, out / log, "--items", items, "--json", *options)
            )
            evaluation = {"log": log, "options": options, "result": result}
            write_json(out / f"evaluations/{name}.json", evaluation)
    values = {name: features.record(scratch / name) for name in FEATURE_MODELS}
    (out / "features.json.xz").write_bytes(lzma.compress(json.dumps(values).encode()))
    record_shop(out, scratch)
    pack(scratch, out / "models.tar.xz")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(Path(sys.argv[1]), Path(folder))
