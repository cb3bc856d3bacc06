"""`tigon evaluate --json` takes a release's models and flags, and keeps its keys."""

import json

import pytest

from tests.released.answers import ANYTHING, assert_none, differences
from tests.released.release import releases

EVALUATIONS = [
    pytest.param(release, path.stem, id=f"{release.name}-{path.stem}")
    for release in releases()
    for path in sorted(release.folder.glob("evaluations/*.json"))
]


def only_keys(value):
    return {k: only_keys(v) for k, v in value.items()} if isinstance(value, dict) else ANYTHING


@pytest.mark.parametrize(("source", "name"), EVALUATIONS)
def test_an_evaluation_keeps_its_keys(source, name, tmp_path, run_tigon):
    recorded, model = source.document(f"evaluations/{name}"), source.unpack_models(tmp_path) / name
    files = source.folder / recorded["log"], "--items", source.folder / "items.csv"
    done = run_tigon("evaluate", model, *files, "--json", *recorded["options"])
    assert done.status == 0, done.err
    assert_none(differences(only_keys(recorded["result"]), json.loads(done.out)))
