"""Real `redis-server` and `tigon serve` processes on loopback, for tests and benchmarks."""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import ClassVar

import httpx
import psutil
import redis
from prometheus_client.parser import text_string_to_metric_families
from redis.backoff import NoBackoff
from redis.retry import Retry

TIGON = [sys.executable, "-c", "from tigon.cli.main import main; main()"]
PATIENCE_SECONDS = 60


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=PATIENCE_SECONDS):
    """Return the first true value of `condition()`. The last try starts after the deadline."""
    deadline = time.monotonic() + seconds
    while True:
        is_last_try = time.monotonic() > deadline
        if value := condition():
            return value
        if is_last_try:
            raise TimeoutError(f"still false after {seconds} s: {condition}")
        time.sleep(0.01)


def clean_environment(**settings):
    """This process's environment, with the given TIGON_* settings and no others."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("TIGON_")}
    return kept | {f"TIGON_{name.upper()}": str(value) for name, value in settings.items()}


class RedisServer:
    """Keeps its files in `folder`. It can be stopped and started again on the same port.

    It logs its writes, and syncs each one if `durable`. A `forgetful` one keeps only what SAVE did.
    """

    def __init__(self, folder, *options, durable=False, forgetful=False):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0" + "?durable=false" * forgetful
        self.client = redis.Redis("127.0.0.1", self.port, protocol=2, retry=Retry(NoBackoff(), 0))
        persistence = ["--appendonly", "yes", "--appendfsync", "always" if durable else "no"]
        self._options = [*([] if forgetful else persistence), *map(str, options)]

    def command(self):
        return ["redis-server", "--save", ""]

    def start(self):
        command = [*self.command(), "--bind", "127.0.0.1", "--port", str(self.port)]
        files = ["--dir", str(self.folder), "--logfile", "redis.log"]
        self._process = subprocess.Popen([*command, *files, *self._options])
        wait_until(self._answers)
        return self

    def kill(self):
        self._process.kill()
        self._process.wait()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def _answers(self):
        if self._process.poll() is not None:
            raise RuntimeError(f"redis-server ended; see {self.folder / 'redis.log'}")
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False

    __enter__ = start

    def __exit__(self, *_):
        self.client.close()
        self.kill()


class Service:
    """`tigon serve` on a free port. Keyword arguments are settings, passed as TIGON_* variables.

    Unless `store` is given, it gets a store of its own that lasts until the `with` block ends;
    `store=""` leaves the default.
    """

    defaults: ClassVar[dict[str, object]] = {"port": 0}
    fork_server = None  # tests set one; benchmarks measure whole starts

    def __init__(self, model_dir, *options, **settings):
        self._resources = ExitStack()
        self.folder = folder = Path(self._resources.enter_context(tempfile.TemporaryDirectory()))
        self._log_path = folder / "service.log"
        self._arguments = ["serve", str(model_dir), *options]
        self._settings = self.defaults | {"store": folder / "store.sqlite"} | settings
        self.process = None
        self.limits = {}  # for `resource.setrlimit`

    def start(self):
        # A supervisor that is killed can't remove its own temporary files.
        environment = clean_environment(**self._settings) | {"TMPDIR": str(self.folder)}
        if self.fork_server and not self._needs_whole_start():
            self.process = self.fork_server.start(self._arguments, environment, self._log_path)
        else:
            with self._log_path.open("wb") as log:
                self.process = subprocess.Popen(
                    [*TIGON, *self._arguments],
                    env=environment,
                    stdout=log,
                    stderr=log,
                    preexec_fn=self._limit if self.limits else None,
                )
        self.url = wait_until(self._announced_url)
        self.port = int(self.url.rpartition(":")[2])
        self.client = self.connect()
        return self

    def connect(self):
        """Return a client with one connection, which therefore stays with one worker."""
        limits = httpx.Limits(max_connections=1, keepalive_expiry=None)
        # Plain HTTP needs no certificates, which are slow to load.
        client = httpx.Client(
            base_url=self.url, limits=limits, timeout=30, trust_env=False, verify=False
        )
        self._resources.callback(client.close)
        return client

    def connect_to_each_worker(self):
        """Return a client for each worker, by process ID. The others pause while one accepts."""
        clients = {}
        workers = self.workers()
        for worker in workers:
            others = [other for other in workers if other is not worker]
            try:
                for other in others:
                    other.suspend()
                    wait_until(lambda other=other: other.status() == psutil.STATUS_STOPPED)
                client = self.connect()
                clients[client.get("/readyz").json()["worker"]] = client
            finally:
                for other in others:
                    other.resume()
        return clients

    def workers(self):
        main, workers = psutil.Process(self.process.pid), []
        for child in main.children():
            with suppress(psutil.NoSuchProcess):  # it may die while it is being looked at
                if "spawn_main" in " ".join(child.cmdline()):
                    workers.append(child)
        return workers or [main]

    def log(self):
        return self._log_path.read_text()

    def log_records(self):
        lines = self.log().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]

    def samples(self):
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """Sum the samples of that name that have these labels."""
        return sum(
            sample.value
            for sample in self.samples()
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.process.wait(PATIENCE_SECONDS)

    def kill(self):
        """Kill the supervisor and its workers at once, as a power cut would."""
        if self.process.poll() is None:
            workers = self.workers()
            self.process.kill()
            for worker in workers:
                with suppress(psutil.NoSuchProcess):
                    worker.kill()
            self.process.wait()

    def _needs_whole_start(self):
        """These take effect before the imports."""
        given = {*self._settings, *(word.strip("-").split("=")[0] for word in self._arguments)}
        return self.limits or given & {"workers", "threads"}

    def _limit(self):
        for name, limit in self.limits.items():
            resource.setrlimit(name, (limit, limit))

    def _announced_url(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"tigon serve ended with {self.process.returncode}:\n{self.log()}")
        return next((record["url"] for record in self.log_records() if "url" in record), None)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        with self._resources:
            try:
                self.stop()
            finally:
                self.kill()
