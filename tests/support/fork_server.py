"""Forks `tigon` commands from a process that has done their imports, which are most of a start.

A child is a process of its own, with its own variables, signals and exit. Unlike those of
`multiprocessing`, it ends through the interpreter's usual clean-up.
"""

import gc
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from importlib import import_module
from pathlib import Path

from tests.support.processes import wait_until

IMPORTED = (
    "tigon_service.runtime.server",
    "tigon_service.runtime.process",
    "tigon_service.items.stores.redis",
    "tigon_service.events.stores.redis",
    "tigon_models.engines.onnx",
    "pydantic.v1",  # FastAPI imports it with the first route
    "uvloop",
)


class ForkServer:
    def __init__(self):
        self._process, self._lock = None, threading.Lock()

    def start(self, arguments, environment, log):
        Path(log).write_bytes(b"")
        return Child(self, self.ask("fork", arguments, environment, str(log), str(Path.cwd())))

    def ask(self, *request):
        with self._lock:
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-m", __name__],
                cwd=Path(__file__).parents[2],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            print(json.dumps(request), file=self._process.stdin, flush=True)
            return json.loads(self._process.stdout.readline())

    def close(self):
        if self._process:
            self._process.communicate()


class Child:
    """What tests use of `subprocess.Popen`."""

    def __init__(self, server, pid):
        self._server, self.pid, self.returncode = server, pid, None

    def poll(self):
        if self.returncode is None:
            self.returncode = self._server.ask("poll", self.pid)
        return self.returncode

    def wait(self, timeout=float("inf")):
        wait_until(lambda: self.poll() is not None, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _serve():
    from tigon.cli.main import main

    for name in IMPORTED:
        import_module(name)
    gc.freeze()  # or a collection would copy every page
    for line in sys.stdin:
        verb, *given = json.loads(line)
        if verb == "poll":
            ended, status = os.waitpid(*given, os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        elif (answer := os.fork()) == 0:
            _become(*given)
            return main()
        print(json.dumps(answer), flush=True)
    return None


def _become(arguments, environment, log, folder):
    with Path(os.devnull).open() as nothing, Path(log).open("a") as file:
        for number, stream in enumerate((nothing, file, file)):
            os.dup2(stream.fileno(), number)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv, tempfile.tempdir = ["tigon", *arguments], None


if __name__ == "__main__":
    _serve()
