import pytest
import torch

from tests.support.planted import tell_stories, train_tiny
from tigon_offline.training.optimiser import Optimiser


def has_denormals():
    return bool(torch.tensor(1e-30) * 1e-10 > 0)


def test_training_flushes_denormals_and_gives_them_back_to_its_caller(tmp_path, monkeypatch):
    seen = []

    def interrupt(*_):
        seen.append(has_denormals())
        raise KeyboardInterrupt

    monkeypatch.setattr(Optimiser, "step", interrupt)
    data = tell_stories(100)
    with pytest.raises(KeyboardInterrupt):
        train_tiny(data.events, data.items, tmp_path)
    assert (seen, has_denormals()) == ([False], True)
