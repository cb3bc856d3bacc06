"""What later events make of earlier ones, on worked examples."""

import pytest

from tests.released.release import MAIN_MODEL, first_release
from tests.support.planted import open_ranker
from tigon_models.query import Query
from tigon_models.ranking.history import read_history


@pytest.fixture(scope="module")
def standing_after(tmp_path_factory):
    ranker = open_ranker(first_release().unpack_models(tmp_path_factory.mktemp("old")) / MAIN_MODEL)

    def standing(story, timestamps=None):
        """Each word is an event on the item of row 7: its kind, then perhaps a quantity."""
        labels, _, amounts = zip(*(word.partition(":") for word in story.split()), strict=True)
        query = Query(
            item_ids=[ranker.catalogue.item_ids[7]] * len(labels),
            timestamps=timestamps or list(range(len(labels))),
            event_types=labels,
            quantities=[float(amount) if amount else None for amount in amounts],
        )
        return read_history(query, ranker.model).standing

    return standing


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("view", "seen"),
        ("impression unknown", ""),
        ("purchase view", "seen bought"),
        ("purchase return", "ruled_out"),
        ("purchase:3 return", "ruled_out"),
        ("purchase:3 return:-1", "seen bought"),
        ("purchase:3 return:1 return:-2", "ruled_out"),
        ("purchase:0.1 purchase:0.2 return:0.3", "ruled_out"),
        ("purchase purchase return", "seen bought"),
        ("purchase return view", "seen"),
        ("purchase return impression", "ruled_out"),
        ("return", "ruled_out"),
        ("return:5 purchase", "seen bought"),
        ("view dislike", "seen ruled_out"),
        ("dislike intent", "seen"),
        ("intent removal", ""),
        ("view intent removal", "seen"),
        ("intent purchase removal", "seen bought"),
        ("removal intent", "seen"),
    ],
)
def test_where_a_user_stands_with_an_item(standing_after, story, expected):
    standing = standing_after(story)
    for name in ("seen", "bought", "ruled_out"):
        assert getattr(standing, name).tolist() == [7] * (name in expected.split()), name


def test_a_return_takes_back_the_newest_purchase(standing_after):
    assert standing_after("purchase purchase purchase return").bought_at.tolist() == [1]


@pytest.mark.parametrize("story", ["view dislike", "dislike view"])
def test_at_one_moment_a_dislike_has_the_last_word(standing_after, story):
    assert standing_after(story, [5, 5]).ruled_out.tolist() == [7]
