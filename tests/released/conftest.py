import pytest

from tests.released.release import releases


def pytest_generate_tests(metafunc):
    """Run a test for each release, and for each of its models if it takes `model_name`."""
    if "model_name" in metafunc.fixturenames:
        pairs = [(each, model) for each in releases() for model in each.models()]
        ids = [f"{each.name}-{model}" for each, model in pairs]
        metafunc.parametrize(("release", "model_name"), pairs, ids=ids)
    elif "traffic_release" in metafunc.fixturenames:
        chosen = [each for each in releases() if (each.folder / "traffic").is_dir()]
        metafunc.parametrize("traffic_release", chosen, ids=lambda each: each.name)
    elif "release" in metafunc.fixturenames:
        metafunc.parametrize("release", releases(), ids=lambda each: each.name)


@pytest.fixture
def models(release, tmp_path):
    """A folder of the release's model directories."""
    return release.unpack_models(tmp_path / "models")
