"""`tigon evaluate --json` keeps its keys, and gives a release's models the same figures."""

import json

import pytest

from tests.released.answers import ANYTHING, assert_none, differences
from tests.released.release import releases

FREE_TO_CHANGE = {"format", "engine", "device", "events", "notes", "reason"}
EVALUATIONS = [
    pytest.param(release, path.stem, id=f"{release.name}-{path.stem}")
    for release in releases()
    for path in sorted(release.folder.glob("evaluations/*.json"))
]


def only_keys(value):
    return {k: only_keys(v) for k, v in value.items()} if isinstance(value, dict) else ANYTHING


def promised(value, parent=None):
    """Blank out the prose and the baselines' figures, which may improve."""
    if not isinstance(value, dict):
        return value
    free = value.keys() - {"model"} if parent in ("systems", "coverage") else FREE_TO_CHANGE
    return {k: only_keys(v) if k in free else promised(v, k) for k, v in value.items()}


@pytest.mark.parametrize(("source", "name"), EVALUATIONS)
def test_an_evaluation_comes_out_as_it_did(source, name, tmp_path, run_tigon):
    recorded, model = source.document(f"evaluations/{name}"), source.unpack_models(tmp_path) / name
    files = source.folder / recorded["log"], "--items", source.folder / "items.csv"
    done = run_tigon("evaluate", model, *files, "--json", *recorded["options"])
    assert done.status == 0, done.err
    assert_none(differences(promised(recorded["result"]), json.loads(done.out)))
