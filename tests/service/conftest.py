import pytest

from tests.support.processes import Service
from tests.support.shop import writable_copy


@pytest.fixture(scope="session")
def service(shop_model):
    """One worker with default settings. Tests that share it use item IDs of their own."""
    with Service(shop_model) as running:
        yield running


@pytest.fixture
def client(service):
    return service.client


@pytest.fixture
def model_dir(shop_model, tmp_path):
    return writable_copy(shop_model, tmp_path / "model")
