"""What `tigon serve` says when it can't start, and where it keeps its store."""

import os
import socket
import subprocess
import sys

import pytest

from tests.support.processes import TIGON, Service, clean_environment, free_port
from tests.support.shop import new_ink, ok, refused, register
from tigon_models.bundle.directory import ModelDirectory
from tigon_service.runtime import server
from tigon_service.settings import read_settings


def complaint(*arguments, **settings):
    result = subprocess.run(
        [*TIGON, "serve", *map(str, arguments)],
        env=clean_environment(**{"port": 0} | settings),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert result.returncode == 1
    (line,) = (result.stdout + result.stderr).splitlines()
    return line


def test_a_missing_model_is_one_line_and_leaves_no_store(tmp_path):
    assert "no current model" in complaint(tmp_path / "missing")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("workers", [1, 2])
def test_a_damaged_bundle_is_one_line(model_dir, workers):
    (ModelDirectory(model_dir).open().path / "item_ids.json").write_text("[]")
    assert "item_ids.json doesn't match its checksum" in complaint(model_dir, workers=workers)


def test_an_unreachable_store_is_one_line_without_its_password(model_dir):
    line = complaint(model_dir, "--store", f"redis://:hunter2@127.0.0.1:{free_port()}")
    assert "can't be used" in line
    assert "hunter2" not in line


def test_a_taken_port_and_a_bad_setting_are_one_line(model_dir):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in complaint(model_dir, "--port", taken.getsockname()[1])
    assert "TIGON_MAX_K" in complaint(model_dir, max_k="many")


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_kubernetes_service_named_tigon_leaves_the_default_port(protocol, monkeypatch, caplog):
    monkeypatch.setattr(os, "environ", dict(os.environ))  # `serve` sets some
    os.environ |= {"TIGON_PORT": f"{protocol}://10.0.0.11:80", "TIGON_SERVICE_PORT": "80"}
    monkeypatch.setattr(server, "configure_logging", lambda level: None)
    monkeypatch.setattr(server, "_bind", lambda host, port: sys.exit(port))
    with pytest.raises(SystemExit, match="8000"):
        server.serve(read_settings(model_dir="unused"))
    assert "Ignoring TIGON_PORT" in caplog.text
    assert read_settings(model_dir="unused", port=9).port == 9


def test_the_default_store_is_beside_an_untouched_directory_and_limits_are_settings(model_dir):
    before = {path: path.stat().st_mtime_ns for path in (model_dir, *model_dir.rglob("*"))}
    with Service(model_dir, store="", max_k=20) as service:
        register(service.client, new_ink("kept"))
        assert "20" in refused(
            service.client.post("/recommend", json={"history": [], "k": 21}), 422
        )
        service.stop()
        ok(service.start().client.get("/items/kept"))
    assert model_dir.with_name("model.store.sqlite").exists()
    assert before == {path: path.stat().st_mtime_ns for path in (model_dir, *model_dir.rglob("*"))}
