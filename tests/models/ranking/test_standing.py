"""What later events make of earlier ones, on worked examples."""

import numpy as np
import pytest

from tigon_models.kinds import Kind
from tigon_models.ranking.standing import read_standing, settle


def standing_after(story, timestamps=None):
    """Each word is an event on one item: its kind, then perhaps a quantity."""
    labels, _, amounts = zip(*(word.partition(":") for word in story.split()), strict=True)
    kinds = np.array([Kind[label.upper()] for label in labels], np.int8)
    quantities = np.array([amount or "nan" for amount in amounts], np.float32)
    events = np.full(len(kinds), 7), np.array(timestamps or range(len(kinds))), kinds
    return read_standing(*events, settle(*events, quantities))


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
def test_where_a_user_stands_with_an_item(story, expected):
    standing = standing_after(story)
    for name in ("seen", "bought", "ruled_out"):
        assert getattr(standing, name).tolist() == [7] * (name in expected.split()), name


def test_a_return_takes_back_the_newest_purchase():
    assert standing_after("purchase purchase purchase return").bought_at.tolist() == [1]


@pytest.mark.parametrize("story", ["view dislike", "dislike view"])
def test_at_one_moment_a_dislike_has_the_last_word(story):
    assert standing_after(story, [5, 5]).ruled_out.tolist() == [7]
