"""A stored re-ranker names its features, so each goes on meaning what it did."""

import json
import lzma

import pytest

import tigon
from tests.released.features import cart_features, history_features
from tests.released.release import releases

RECORDED = [
    pytest.param(release, name, values, id=f"{release.name}-{name}")
    for release in releases()
    for path in release.folder.glob("features.json.xz")
    for name, values in json.loads(lzma.decompress(path.read_bytes())).items()
]


def changed(names, then, now):
    """Return a value then and now for each feature that differs."""
    common = then.keys() & now.keys()
    assert len(common) > len(then) / 2
    return {
        name: (old, new)
        for item_id in common
        for name, old, new in zip(names, then[item_id], now[item_id], strict=True)
        if new != pytest.approx(old, rel=1e-3, abs=2e-3)
    }


@pytest.mark.parametrize(("source", "name", "recorded"), RECORDED)
def test_each_feature_has_its_recorded_value(source, name, recorded, tmp_path):
    with tigon.Recommender.load(source.unpack_models(tmp_path) / name) as recommender:
        for each in recorded["histories"]:
            values = history_features(recommender.ranker, each["query"], recorded["names"])
            assert not changed(recorded["names"], each["values"], values)
        for each in recorded["carts"]:
            values = cart_features(recommender.ranker, each["cart"], recorded["together_names"])
            assert not changed(recorded["together_names"], each["values"], values)
