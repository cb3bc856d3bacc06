"""What each way of running Tigon does without, shown in a fresh interpreter."""

import re
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.released.release import first_release
from tests.support.processes import clean_environment

SERVE = """
import sys
import tigon, tigon.cli.main, tigon_service.runtime.server, tigon_service.serving.worker
from tigon_models.catalogue.items import ItemRecord

recommender = tigon.Recommender.load(sys.argv[1], engine="onnx")
catalogue = recommender.ranker.catalogue
record = ItemRecord(item_id="new", attributes={"title": "ink"}, registered_at=1)
catalogue.apply(catalogue.prepare([record]))
recommender.ranker.warm_up()
assert not recommender.recommend([("new", 1)]).fallback
print(*{"torch", "polars", "scipy", "onnxruntime"} & set(sys.modules))
"""
TELEMETRY = """
import os, runpy, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)

class Watcher:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)

sys.meta_path.insert(0, Watcher())
exec(sys.argv.pop(1))
"""
COMMAND = "runpy.run_module('tigon', run_name='__main__')"
PARITY = """
import sys, unittest
sys.modules.update(dict.fromkeys(sys.argv[1:]))  # importing any of these now fails
import benchmarks.gpu
chosen = ["-v", "-k", "test_dense", "-k", "test_scores"]
unittest.main("tests.models.engines.test_parity", argv=["", *chosen])
"""


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    root = Path(__file__).parents[2]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=root, env=clean_environment()
    )
    assert done.returncode == 0, done.stderr
    return done


def with_requirements(*names):
    found, pending = set(), list(names)
    while pending:
        if (name := canonicalize_name(pending.pop())) in found:
            continue
        found.add(name)
        try:
            needs = map(Requirement, requires(name) or [])
        except PackageNotFoundError:
            continue
        pending += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    return found


def test_serving_on_onnx_runtime_imports_no_training_library(story_model):
    assert run_python(SERVE, story_model()).stdout.split() == ["onnxruntime"]


@pytest.mark.parametrize(
    "entry",
    [
        ["import tigon; tigon.Recommender.load(sys.argv[1])"],
        [COMMAND, "recommend", "--out", "x.csv"],
        [COMMAND, "serve", "--port", "0"],
    ],
    ids=["python", "command", "worker"],
)
def test_onnx_runtimes_telemetry_is_off_before_it_loads(entry, tmp_path):
    model = first_release().unpack_models(tmp_path) / "chronosid"  # its T5 runs on ONNX Runtime
    assert run_python(TELEMETRY, *entry, model).stdout.split() == ["1"]


def test_only_the_package_that_turns_it_off_imports_onnx_runtime():
    root = Path(__file__).parents[2]
    others = (
        path for name in ("tigon", "offline", "service") for path in (root / name).rglob("*.py")
    )
    assert not [path for path in others if re.search("(import|from) onnxruntime", path.read_text())]


def test_the_parity_suite_and_the_gpu_check_need_only_torch_and_numpy():
    allowed = with_requirements("torch", "numpy") | {"tigon"}
    blocked = [
        module
        for module, owners in packages_distributions().items()
        if module.isidentifier()
        and module not in {*sys.stdlib_module_names, "tests"}
        and not allowed & set(map(canonicalize_name, owners))
    ]
    assert {"onnxruntime", "pydantic", "pytest", "polars", "safetensors", "faiss"} <= set(blocked)
    report = run_python(PARITY, *blocked).stderr
    assert report.count("... ok") == 2  # of the one engine that is left
    assert "OK (skipped=" in report
