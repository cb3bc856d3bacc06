"""A worker's start-up and memory as a Redis fills with simulated events, ten for each user.

A tenth of the events are appended and counted as any would be. For speed, Redis then copies those
histories to new users, which leaves the stream out; at the default size it is at its limit by
then. `--append-all` takes no such short cut.
"""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from benchmarks.load import post, send_all
from benchmarks.runs import print_table
from benchmarks.simulated import EVENTS_PER_USER
from tests.support.processes import RedisServer, Service, wait_until
from tests.support.shop import counted
from tigon_models.bundle.directory import ModelDirectory
from tigon_service.events.event import Event
from tigon_service.events.snapshots import snapshot_name
from tigon_service.events.stores.appending import USER
from tigon_service.events.stores.redis import RedisEventStore
from tigon_service.settings import Settings

STARTS = 3
USERS_AT_ONCE = 100
TAIL_USERS = 2_500  # they come after the snapshot: half of what makes the next one due
PATIENT = {"store_timeout_seconds": 30, "history_timeout_seconds": 30}
# KEYS: the owners, then each history and its copy. ARGV: the time, then each copy's owner.
COPY = """
for i = 2, #ARGV do
    redis.call('COPY', KEYS[2 * i - 2], KEYS[2 * i - 1])
    redis.call('ZADD', KEYS[1], ARGV[1], ARGV[i])
end
"""


class Shop:
    def __init__(self, model: Path, redis: RedisServer) -> None:
        self.model, self.redis, self.users = model, redis, 0
        self.store = RedisEventStore(redis.url, Settings(model_dir=model, **PATIENT))
        self.bundle = ModelDirectory(model).open()
        self._item_ids = np.array(self.bundle.document("item_ids"), dtype=object)
        self._rng = np.random.default_rng(0)

    def append_up_to(self, users: int) -> None:
        """Each user's events are a minute apart, and favour the catalogue's first items."""
        start = self.bundle.manifest.trained_on["last_timestamp"] + 1
        while self.users < users:
            numbers = range(self.users, min(self.users + USERS_AT_ONCE, users))
            rows = self._rng.random((len(numbers), EVENTS_PER_USER)) ** 3 * len(self._item_ids)
            events = [
                Event(item_id, start + user + 60 * step, str(user))
                for user, item_ids in zip(numbers, self._item_ids[rows.astype(int)], strict=True)
                for step, item_id in enumerate(item_ids)
            ]
            self.store.append(events)
            self.users = numbers.stop

    def copy_up_to(self, users: int) -> None:
        _, owners, _ = self.store._owner_keys(USER)
        originals = [self.store._locate(f"{USER}{user}")[1] for user in range(self.users)]
        while self.users < users:
            numbers = range(self.users, min(self.users + 10 * USERS_AT_ONCE, users))
            keys, names = [owners], [f"{USER}{user}" for user in numbers]
            for user, name in zip(numbers, names, strict=True):
                keys += originals[user % len(originals)], self.store._locate(name)[1]
            self.redis.client.eval(COPY, len(keys), *keys, int(time.time()), *names)
            self.users = numbers.stop

    def start_worker(self, requests: int, *, until_snapshot: bool = False) -> tuple[float, ...]:
        """Return a start's seconds and CPU seconds, and the megabytes after some requests."""
        name, started = snapshot_name(self.bundle), time.perf_counter()
        earlier, interval = self.store.load_blob(name), 0.5 if until_snapshot else 3600
        with Service(
            self.model, store=self.redis.url, snapshot_seconds=interval, **PATIENT
        ) as service:
            seconds, worker = time.perf_counter() - started, psutil.Process(service.process.pid)
            cpu_seconds = sum(worker.cpu_times()[:2])
            assert counted(service.client) > 0
            users = self._rng.integers(self.users, size=requests).tolist()
            send_all(service.port, [post("/recommend", {"user_id": user}) for user in users], 4)
            assert service.metric("tigon_fallbacks_total") == 0  # every user had a history
            megabytes = worker.memory_info().rss / 1e6
            if until_snapshot:
                wait_until(lambda: time.sleep(0.2) or self.store.load_blob(name) != earlier)
        return seconds, cpu_seconds, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_dir", type=Path, help="whose catalogue the events are about")
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--requests", type=int, default=1000, help="before memory is read")
    parser.add_argument("--append-all", action="store_true")
    options = parser.parse_args()
    rows, medians, tail = [], [], min(TAIL_USERS, options.users // 100)
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as redis:
        shop = Shop(options.model_dir, redis)

        def report(start: str, figures: tuple[float, ...]) -> None:
            size = f"{shop.users * EVENTS_PER_USER:,} / {shop.users:,}"
            stored = redis.client.info("memory")["used_memory"] / 1e6
            rows.append([size, start, *(f"{each:.2f}" for each in figures), f"{stored:.0f}"])

        with closing(shop.store):
            for users in (options.users // 10, options.users):
                if shop.users and not options.append_all:
                    shop.copy_up_to(users - tail)
                shop.append_up_to(users - tail)
                unsaved = shop.start_worker(options.requests, until_snapshot=True)
                if not medians:
                    report("with no snapshot", unsaved)
                shop.append_up_to(users)
                starts = [shop.start_worker(options.requests) for _ in range(STARTS)]
                medians.append(np.median(starts, axis=0))
                report("from a snapshot", medians[-1])
    rows.append(["Ratio", "", *(f"{each:.2f}x" for each in medians[1] / medians[0]), ""])
    header = ["Simulated events / users", "start", "seconds", "CPU seconds", "worker, MB"]
    print_table([*header, "Redis, MB"], rows)


if __name__ == "__main__":
    main()
