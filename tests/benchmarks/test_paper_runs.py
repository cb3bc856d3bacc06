"""The benchmark's batched ranking, against the lists that the service gives."""

import numpy as np

from benchmarks import paper_runs
from tests.support.planted import open_ranker, recipe_settings, train_tiny
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.evaluation.evaluation_set import EvaluationSet, K, QuerySettings
from tigon_offline.training.trainer import Trainer


def test_its_ranks_are_those_of_the_served_lists(shop, tmp_path, monkeypatch):
    trainers, run = [], Trainer.run
    monkeypatch.setattr(Trainer, "run", lambda *given: trainers.append(given[0]) or run(*given))
    settings = recipe_settings("liger-chrono") | {
        "training.steps": 60,
        "network.projection_widths": [32],
        "split.min_item_events": 5,  # for many cold targets
    }
    train_tiny(shop.events, shop.items, tmp_path, settings, split="leave-one-out")
    (trainer,) = trainers
    prepared, count = trainer._prepared, 150
    ranks = paper_runs.rank(prepared, trainer, prepared.split.test[:count], beams=[10])

    dataset, _ = read_dataset(shop.events, shop.items)
    served = EvaluationSet.of(open_ranker(tmp_path), dataset).take(np.arange(count))
    assert (ranks.pop("cold alone") <= ranks["liger 10"])[served.groups["cold"]].all()
    assert ranks.keys() == {"generative", "liger 10", "liger 20", "dense"}
    assert (ranks["liger 10"][served.groups["cold"]] < K).any()
    for name, ours in ranks.items():
        mode, _, beam = name.partition(" ")
        theirs = served.ranks(QuerySettings(exclude_seen=False, mode=mode, beam=int(beam or 20)))
        assert (ours < K).any()
        assert ours.tolist() == theirs.tolist(), name

    likelihoods = paper_runs.log_likelihoods(prepared, trainer, prepared.split.test[:count])
    assert np.isnan(likelihoods).tolist() == served.groups["cold"].tolist()
    listed = ranks["generative"] < K
    assert likelihoods[listed].mean() > np.nanmean(likelihoods[~listed])
    assert np.nanmax(likelihoods) < 0
