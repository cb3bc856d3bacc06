import pytest

from tests.support.processes import Service
from tests.support.shop import writable_copy


@pytest.fixture(scope="session")
def service(shop_model, tmp_path_factory):
    """One worker with default settings. Tests that share it use item IDs of their own."""
    own_copy = writable_copy(shop_model, tmp_path_factory.mktemp("service") / "model")
    with Service(own_copy) as running:  # an experiment is written into the directory
        yield running


@pytest.fixture
def client(service):
    return service.client


@pytest.fixture
def model_dir(shop_model, tmp_path):
    return writable_copy(shop_model, tmp_path / "model")
