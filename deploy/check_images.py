#!/usr/bin/env python3
"""Builds the three images, trains the demo in one, and serves it from another.

Run it as root, with buildah and redis-server on the PATH. Its arguments go to `buildah build`.
DEMO_ENCODER=hashed trains with no download. The images stay, as localhost/tigon:TARGET.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
USER = "10001"
PATIENCE_SECONDS = 300
FIND_COMPILERS = "command -v cc || command -v gcc || command -v clang"


def buildah(*arguments):
    return subprocess.check_output(["buildah", *arguments], text=True).strip()


def require(condition, claim):
    if not condition:
        sys.exit(f"FAILED: {claim}")
    print(f"ok: {claim}", flush=True)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Container:
    """Runs commands as the image's own user, with no capability, on the host's network."""

    def __init__(self, target):
        self.target = target
        self.name = buildah("from", "--pull-never", f"localhost/tigon:{target}")
        self.config = json.loads(buildah("inspect", self.name))["Docker"]["config"]
        self.variables = {}

    def command(self, *words):
        variables = [f"--env={name}={value}" for name, value in self.variables.items()]
        options = ["--network=host", "--pid=host", "--cap-drop=ALL", *variables]
        return ["buildah", "run", *options, self.name, "--", *words]

    def tigon(self, *arguments):
        return self.command(*self.config["Entrypoint"], *(arguments or self.config["Cmd"]))

    def python(self, code):
        return self.command("/opt/tigon/bin/python", "-c", code)

    def close(self):
        buildah("rm", self.name)


def run(command):
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)


@contextmanager
def running(command):
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.terminate()


def build(target, options):
    # Only Docker's format keeps a HEALTHCHECK.
    names = [f"--target={target}", f"--tag=localhost/tigon:{target}"]
    command = ["buildah", "build", "--layers", "--format=docker", *names, *options, ROOT]
    subprocess.run(command, check=True)


def check_contents(container):
    target = container.target
    require(run(container.command("id", "-u")).stdout.strip() == USER, f"{target} runs as {USER}")
    require(not run(container.command("sh", "-c", FIND_COMPILERS)).stdout, "it has no compiler")
    s3 = "import obstore, ssl; print(ssl.create_default_context().cert_store_stats()['x509_ca'])"
    require(int(run(container.python(s3)).stdout or 0), "it has the S3 client, and certificates")
    if target != "train":
        lacking = run(container.python("import torch")).stderr
        require("No module named 'torch'" in lacking, "it has no torch")
        require("set TIGON_ADMIN_KEY" in run(container.tigon()).stderr, "it needs an admin key")


def give_secrets(container, folder, **values):
    for name, value in values.items():
        (folder / name).write_text(value)
        buildah("copy", f"--chown={USER}", container.name, str(folder / name), f"/secrets/{name}")
        container.variables[f"{name}_FILE"] = f"/secrets/{name}"


def give_model(container, trainer):
    source = f"--from={trainer.name}"
    buildah("copy", source, f"--chown={USER}", container.name, "/data/model", "/data/model")
    container.variables |= {"TIGON_HOST": "127.0.0.1", "TIGON_PORT": free_port()}


def check_serving(container, trainer, key):
    def post(path, body, key=key):
        with closing(HTTPConnection("127.0.0.1", container.variables["TIGON_PORT"])) as client:
            client.request("POST", path, json.dumps(body), {"Authorization": f"Bearer {key}"})
            return json.load(client.getresponse())

    def titles(**body):
        answer = post("/recommend", body | {"include_attributes": True})
        return [] if answer["fallback"] else [i["attributes"]["title"] for i in answer["items"]]

    config = container.config
    health_check = container.command(*config["Healthcheck"]["Test"][1:])
    container.variables["TIGON_WORKERS"] = 2
    # Buildah may answer SIGTERM with SIGKILL, so the signal goes to the service itself.
    noting_pid = ("sh", "-c", 'echo $$ > /tmp/pid; exec "$@"', "sh")
    start = container.command(*noting_pid, *config["Entrypoint"], *config["Cmd"])
    with running(start) as service:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while service.poll() is None and time.monotonic() < deadline:
            if run(health_check).returncode == 0:
                break
            time.sleep(2)
        require(run(health_check).returncode == 0, "the health check passes")
        new = {"items": [{"item_id": "new", "title": "Ink XL"}]}
        require("error" in post("/items", new, "wrong"), "a wrong admin key is refused")

        now = int(time.time())
        bought = {"item_id": "alder-pro-printer", "event_type": "purchase", "timestamp": now - 600}
        post("/events", {"events": [bought | {"user_id": "ann"}]})
        listed = titles(user_id="ann", now=now, k=3)
        require(any("Ink" in title for title in listed), f"ink follows a printer: {listed}")
        [added] = post("/items", new)["items"]
        require(added["semantic_id"], "a new item's text is embedded")
        backup = trainer.tigon("items", "export", "/data/model", "--out=/data/backup.jsonl")
        subprocess.run(backup, check=True)
        stored = run(trainer.command("cat", "/data/backup.jsonl")).stdout
        require('"ann"' in stored and "Ink XL" in stored, "train finds both in Redis")
        run(container.command("sh", "-c", "kill $(cat /tmp/pid)"))
        require(service.wait(PATIENCE_SECONDS) == 0, "SIGTERM stops it cleanly")
    require("not ready" in run(health_check).stderr, "the health check then fails")


def check_without_a_gpu(container):
    code = "import faiss, onnxruntime as o; print(o.get_available_providers(), faiss.GpuIndexFlat)"
    require("CUDAExecutionProvider" in run(container.python(code)).stdout, "its builds use CUDA")
    ended = run(container.tigon())
    reasons = [line for line in ended.stderr.splitlines() if "cuda" in line.lower()]
    require(ended.returncode and reasons, f"with no GPU it exits: {reasons}")


@contextmanager
def redis_store(folder):
    port, password = free_port(), secrets.token_hex()
    (config := folder / "redis.conf").write_text(
        f"bind 127.0.0.1\nport {port}\nrequirepass {password}\nappendonly yes\n"
        f"dir {folder}\nloglevel warning\n"
    )
    with running(["redis-server", config]):
        yield f"redis://:{password}@127.0.0.1:{port}/0"


def main(options):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store, key = stack.enter_context(redis_store(folder)), secrets.token_hex()

        def start(target, **values):
            build(target, options)
            container = stack.enter_context(closing(Container(target)))
            check_contents(container)
            give_secrets(container, folder, TIGON_STORE=store, **values)
            return container

        trainer = start("train")
        encoder = f"--encoder={os.environ.get('DEMO_ENCODER', '')}"
        subprocess.run(trainer.tigon("demo", "--out=/data", "--no-serve", encoder), check=True)
        give_model(server := start("serve", TIGON_ADMIN_KEY=key), trainer)
        check_serving(server, trainer, key)
        give_model(server := start("serve-gpu", TIGON_ADMIN_KEY=key), trainer)
        check_without_a_gpu(server)
    print(buildah("images", "--format={{.Tag}} {{.Size}}", "localhost/tigon"))


if __name__ == "__main__":
    main(sys.argv[1:])
