import pytest

from tigon_offline.data.reading.load import read_dataset


@pytest.fixture(scope="session")
def dataset(shop):
    return read_dataset(shop.events, shop.items)[0]


@pytest.fixture(scope="session")
def held_out_model(trained_once):
    """Leave-one-out, with a twentieth of the items hidden."""
    settings = {"split.hidden_items": 0.05, "training.steps": 100}
    return trained_once("evaluation-held-out", settings, split="leave-one-out")


@pytest.fixture(scope="session")
def dense_model(trained_once):
    """A time split, and no SID head."""
    settings = {"network.sid_head": False, "training.steps": 20}
    return trained_once("evaluation-dense", settings, split="time")
