import gc
import os
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
from filelock import FileLock
from hypothesis import Phase, settings

pytest_plugins = ["tests.support.redis_fixtures", "tests.support.s3_fixtures"]

# Tests run side by side, and on tiny inputs a second thread only spins.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

# By default, the collector walks PyTorch's million objects again and again.
gc.set_threshold(100_000)

# Shrinking can take minutes, which CI doesn't have.
_PHASES = [phase for phase in Phase if phase is not Phase.shrink or "CI" not in os.environ]
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, phases=_PHASES)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One folder for the whole run, even where xdist gives each worker its own."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def private_cache(shared_folder):
    os.environ["TIGON_CACHE"] = str(shared_folder / "cache")


@pytest.fixture(scope="session", autouse=True)
def patient_stores():
    """A busy machine is no failed store. Tests of these limits set their own."""
    from tests.support.processes import Service

    waits = {"store_timeout_seconds": 20, "history_timeout_seconds": 20}
    Service.defaults |= waits
    os.environ.update({f"TIGON_{name.upper()}": str(wait) for name, wait in waits.items()})


@pytest.fixture(scope="session", autouse=True)
def quick_starts():
    from tests.support.fork_server import ForkServer
    from tests.support.processes import Service

    with closing(ForkServer()) as Service.fork_server:
        yield


@pytest.fixture(scope="session")
def shop():
    from tigon_offline.data.simulation import simulate_shop

    events, items = simulate_shop(users=1000)
    return SimpleNamespace(events=events, items=items)


@pytest.fixture(scope="session")
def trained_once(shared_folder, shop):
    """Return the directory of a tiny model (by default of the shop) that tests only read."""
    from tests.support.planted import train_tiny

    def directory(name, settings=None, *, data=shop, **options):
        out = shared_folder / name
        with FileLock(shared_folder / f"{name}.lock"):
            if not (out / "current.json").exists():
                train_tiny(data.events, data.items, out, settings, **options)
        return out

    return directory


@pytest.fixture(scope="session")
def shop_model(trained_once):
    from tests.support.planted import FITTED

    return trained_once("shop-model", FITTED)


@pytest.fixture(scope="session")
def stories():
    from tests.support.planted import tell_stories

    return tell_stories()


@pytest.fixture(scope="session")
def story_model(trained_once, stories):
    """Return the directory of a recipe's tiny model of the stories."""
    from tests.support.planted import FITTED, recipe_settings

    def directory(recipe="tigon"):
        return trained_once(f"stories-{recipe}", recipe_settings(recipe) | FITTED, data=stories)

    return directory


@pytest.fixture
def run_tigon(monkeypatch, capsys):
    """Run the command in this process, and return its status and what it printed."""
    from tigon.cli.main import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tigon", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        status = ended.value.code
        if isinstance(status, str):  # as the interpreter treats it
            status, err = 1, f"{err}{status}\n"
        return SimpleNamespace(status=status or 0, out=out, err=err)

    return run
