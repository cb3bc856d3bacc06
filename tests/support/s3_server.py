"""A real S3 server (MinIO) on loopback, for tests and benchmarks."""

import os
import signal
import subprocess
import uuid
from pathlib import Path

import httpx

from tests.support.processes import free_port, wait_until

ACCESS_KEY, SECRET_KEY = "key-of-the-tests", "secret-of-the-tests"


class S3Server:
    """Keeps its objects in `folder`. It can be killed and started again on the same port."""

    def __init__(self, folder):
        self.folder, self.port = Path(folder), free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        (self.folder / "data" / "shop").mkdir(parents=True)  # a folder there is a bucket

    def new_url(self):
        return f"s3://shop/{uuid.uuid4().hex}"

    def point_at(self, environment):
        """Leave a client nothing to look for: without keys, it would ask the cloud for some."""
        for name in [name for name in environment if name.upper().startswith("AWS_")]:
            del environment[name]
        environment |= {
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_ENDPOINT_URL": self.endpoint,
            "NO_PROXY": "127.0.0.1",
        }

    def start(self):
        settings = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",  # or it asks its makers for a newer release
            "MINIO_CI_CD": "on",  # or it sets aside a gigabyte of buffers
        }
        command = ["minio", "server", "--address", f"127.0.0.1:{self.port}", self.folder / "data"]
        with (self.folder / "minio.log").open("ab") as log:
            self._process = subprocess.Popen(command, env=settings, stdout=log, stderr=log)
        with httpx.Client(base_url=self.endpoint, trust_env=False, verify=False) as client:
            wait_until(lambda: self._answers(client))
        return self

    def kill(self):
        self._process.kill()
        self._process.wait()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def _answers(self, client):
        if self._process.poll() is not None:
            raise RuntimeError(f"minio ended; see {self.folder / 'minio.log'}")
        try:
            return client.get("/minio/health/cluster").is_success
        except httpx.TransportError:
            return False

    __enter__ = start

    def __exit__(self, *_):
        self.kill()
