import os
from types import SimpleNamespace

import pytest
from filelock import FileLock
from hypothesis import settings

pytest_plugins = ["tests.redis_fixtures"]

# Tests run side by side, and on tiny inputs a second thread only spins.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One folder for the whole run, even where xdist gives each worker its own."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def private_cache(shared_folder):
    os.environ["TIGON_CACHE"] = str(shared_folder / "cache")


@pytest.fixture(scope="session")
def shop():
    from tigon_offline.simulation import simulate_shop

    events, items = simulate_shop(users=1000)
    return SimpleNamespace(events=events, items=items)


@pytest.fixture(scope="session")
def trained_once(shared_folder, shop):
    """Return the directory of a tiny model of the shop, which tests must not change."""
    from tests.planted import train_tiny

    def directory(name, settings=None, **options):
        out = shared_folder / name
        with FileLock(shared_folder / f"{name}.lock"):
            if not (out / "current.json").exists():
                train_tiny(shop.events, shop.items, out, settings, **options)
        return out

    return directory


@pytest.fixture(scope="session")
def shop_model(trained_once):
    return trained_once("shop-model")
