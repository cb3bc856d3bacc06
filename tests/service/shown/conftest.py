from contextlib import ExitStack

import pytest

import tigon
from tigon_service.events import recorder


@pytest.fixture(params=["sqlite", "redis"])
def open_worker(request, tmp_path, shop_model, monkeypatch):
    """Each call loads a Recommender on the same store, which stands for another worker."""
    monkeypatch.setattr(recorder, "FLUSH_SECONDS", 0.02)
    url = str(tmp_path / "store")
    if request.param != "sqlite":
        url = request.getfixturevalue(f"{request.param}_url")

    def load(model=shop_model):
        return workers.enter_context(tigon.Recommender.load(model, store=url, follow=False))

    with ExitStack() as workers:
        yield load
