"""The containers' own scripts and commands, run as plain processes: no engine is needed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import redis
import yaml
from typer.main import get_command

from tests.support.processes import RedisServer, Service, clean_environment
from tigon.cli.main import app

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def run(*command, **environment):
    environment = clean_environment() | {name: str(value) for name, value in environment.items()}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def mounts(service):
    return dict(volume.split(":")[:2] for volume in SERVICES[service]["volumes"])


def generate_secrets(folder):
    """Run the `secrets` job with its volumes under `folder`. Return the files, and its output."""
    for volume, target in mounts("secrets").items():
        if volume.endswith("-secrets"):
            (folder / Path(target).name).mkdir(parents=True, exist_ok=True)
    result = run("sh", DEPLOY / "generate-secrets.sh", folder)
    assert result.returncode == 0, result.stderr
    files = {str(file.relative_to(folder)): file.read_text().strip() for file in folder.glob("*/*")}
    return files, result.stdout + result.stderr


def as_seen_by(service, text, folder):
    """Turn a container's /secrets into the folder that the `secrets` job wrote for it."""
    [volume] = [name for name, target in mounts(service).items() if target == "/secrets"]
    return text.replace("/secrets", str(folder / Path(mounts("secrets")[volume]).name))


@pytest.fixture
def entrypoint(tmp_path):
    """Run the images' `tigon` command over a stand-in that prints what it was given."""
    stand_in = tmp_path / "bin/tigon"
    stand_in.parent.mkdir()
    stand_in.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\nenv\n')
    stand_in.chmod(0o755)
    script = DEPLOY / "entrypoint.sh"
    return lambda **variables: run(script, "serve", "my model", VIRTUAL_ENV=tmp_path, **variables)


def test_secrets_are_random_never_printed_and_kept(tmp_path):
    first, output = generate_secrets(tmp_path / "one")
    other, _ = generate_secrets(tmp_path / "other")
    assert len({*first.values(), *other.values()}) == 2 * len(first) > 0
    assert not any(secret in output for secret in first.values())
    assert generate_secrets(tmp_path / "one")[0] == first


def test_removing_a_secret_replaces_it_and_what_is_made_from_it(tmp_path):
    before, _ = generate_secrets(tmp_path)
    (tmp_path / "redis/password").unlink()
    after, _ = generate_secrets(tmp_path)
    changed = {name for name in before if before[name] != after[name]}
    assert changed == {"redis/password", "redis/password.conf", "tigon/store"}


@pytest.mark.parametrize("service", ["service", "service-gpu"])
def test_secrets_reach_the_service(service, entrypoint, tmp_path):
    folder = tmp_path / "secrets"
    secrets, _ = generate_secrets(folder)
    variables = SERVICES[service]["environment"].items()
    result = entrypoint(**{name: as_seen_by(service, text, folder) for name, text in variables})
    lines = result.stdout.splitlines()
    assert lines[:2] == ["serve", "my model"]
    assert f"TIGON_API_KEY={secrets['tigon/api-key']}" in lines
    assert f"TIGON_ADMIN_KEY={secrets['tigon/admin-key']}" in lines
    assert f"TIGON_STORE=redis://:{secrets['redis/password']}@redis:6379/0" in lines


def test_the_retraining_job_has_the_store_and_flags_that_train_takes(entrypoint, tmp_path):
    secrets, _ = generate_secrets(tmp_path)
    job = SERVICES["retrain"]
    variables = {k: as_seen_by("retrain", v, tmp_path) for k, v in job["environment"].items()}
    assert f"TIGON_STORE={secrets['tigon/store']}" in entrypoint(**variables).stdout.splitlines()
    name, *arguments = job["command"]
    given = get_command(app).commands[name].make_context(name, arguments).params
    assert (given["update"], given["keep"], given["every"]) == (True, 5, "${RETRAIN_EVERY:-1h}")


def test_the_secret_reaches_grafana(tmp_path):
    secrets, _ = generate_secrets(tmp_path)
    file = SERVICES["grafana"]["environment"]["GF_SECURITY_ADMIN_PASSWORD__FILE"]
    password = Path(as_seen_by("grafana", file, tmp_path)).read_text().strip()
    assert password == secrets["grafana/password"]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"TIGON_API_KEY_FILE": "missing"}, "can't read missing"),
        ({"TIGON_API_KEY_FILE": os.devnull}, "is empty"),
        ({"TIGON_API_KEY_FILE": __file__, "TIGON_API_KEY": "key"}, "unset one"),
    ],
)
def test_an_unusable_secret_stops_the_start(entrypoint, variables, cause):
    result = entrypoint(**variables)
    assert (result.returncode, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert cause in line


def test_redis_is_durable_and_needs_the_generated_password(needs_redis, tmp_path):
    secrets, _ = generate_secrets(tmp_path)
    _, config, *options = (as_seen_by("redis", w, tmp_path) for w in SERVICES["redis"]["command"])
    health = as_seen_by("redis", SERVICES["redis"]["healthcheck"]["test"], tmp_path)
    with RedisServer(tmp_path / "data", "--include", config, *options) as server:
        with pytest.raises(redis.AuthenticationError):
            server.client.ping()
        url = secrets["tigon/store"].replace("redis:6379", f"127.0.0.1:{server.port}")
        with redis.from_url(url) as client:
            settings = client.config_get()
        health = health.replace("$$", "$").replace("redis-cli", f"redis-cli -p {server.port}")
        assert run("sh", "-c", health).returncode == 0
        (tmp_path / "redis/password").write_text("wrong")
        assert run("sh", "-c", health).returncode != 0
    wanted = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
    assert wanted.items() <= settings.items()


def test_the_health_check_needs_no_key_and_notices_a_stop(shop_model):
    def check(port):
        return run(sys.executable, DEPLOY / "healthcheck.py", TIGON_PORT=port)

    with Service(shop_model, api_key="reader") as service:
        assert check(service.port).returncode == 0
    stopped = check(service.port)
    assert stopped.returncode == 1
    assert stopped.stderr.startswith("not ready")


def test_ports_are_published_on_loopback_and_redis_not_at_all():
    published = {name: service.get("ports", []) for name, service in SERVICES.items()}
    assert {port.split(":")[0] for ports in published.values() for port in ports} == {"127.0.0.1"}
    assert published["redis"] == []
