"""A new feature or source is one class and one line, and a bundle names what it uses."""

from dataclasses import replace

import pytest

from tests.support.planted import FEW_STEPS, listed, open_ranker, query_after, train_tiny
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.errors import BundleError
from tigon_models.ranker import Ranker
from tigon_models.ranking.features import registry
from tigon_models.ranking.pipeline import CandidateSource, Feature
from tigon_models.ranking.sources.registry import HYBRID_SOURCES


class IsLastItem(Feature):
    names = ("is_last_item",)

    def __call__(self, table):
        return [table.rows == table.request.history.rows[-1]]


class Everything(CandidateSource):
    label = "popular"

    def find(self, table):
        return table.request.constraints.eligible.rows()


def test_listed_parts_reach_the_next_model_and_leave_stored_ones_alone(
    stories, story_model, tmp_path, monkeypatch
):
    query = query_after("alder-printer", beam=1)
    before = listed(open_ranker(story_model()).recommend(query))
    monkeypatch.setattr(registry, "HYBRID_FEATURES", (*registry.HYBRID_FEATURES, IsLastItem))
    monkeypatch.setitem(HYBRID_SOURCES, "everything", Everything)
    train_tiny(stories.events, stories.items, tmp_path, FEW_STEPS)
    ranker = open_ranker(tmp_path)
    assert "is_last_item" in ranker.bundle.manifest.hybrid.features
    assert Everything in map(type, ranker.stages["hybrid"].pipeline.sources)
    assert len(ranker.recommend(query).items) == 10
    assert listed(open_ranker(story_model()).recommend(query)) == before


def test_no_two_features_share_a_name():
    kinds = registry.HYBRID_FEATURES + registry.OTHER_FEATURES
    names = [name for kind in kinds for name in kind.names]
    assert len(names) == len(set(names))


def test_the_beam_is_the_first_source_as_its_features_assume():
    assert next(iter(HYBRID_SOURCES)) == "beam"


@pytest.mark.parametrize("part", ["features", "sources"])
def test_a_part_from_a_later_release_is_refused_by_name(story_model, part):
    bundle = ModelDirectory(story_model()).open()
    hybrid = bundle.manifest.hybrid
    hybrid = replace(hybrid, **{part: [*getattr(hybrid, part)[:-1], "moon_phase"]})
    bundle.manifest = replace(bundle.manifest, hybrid=hybrid)
    with pytest.raises(BundleError, match="'moon_phase' is unknown"):
        Ranker(bundle)
