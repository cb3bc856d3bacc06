"""A release's models take the requests that they took then, and still serve good lists."""

from collections import Counter
from itertools import groupby
from operator import itemgetter

import pytest

import tigon
from tests.released import simulation
from tests.released.answers import ask, assert_none, differences, promised
from tests.support.processes import Service


def test_the_service_keeps_what_its_answers_promised(release, models, model_name):
    with Service(models / model_name) as service:
        assert_none(
            problem
            for each in release.sample(model_name)
            for problem in differences(
                promised(each["body"], {"status": each["status"], "answer": each["answer"]}),
                promised(
                    each["body"], ask(service.client, each["method"], each["path"], each["body"])
                ),
                f"[{each['name']}] ",
            )
        )


@pytest.mark.parametrize("engine", ["onnx", "torch"])  # each reads files of its own
def test_a_stored_model_beats_the_most_popular_items(release, models, model_name, engine):
    rows = simulation.purchases(400)
    users = [[*events] for _, events in groupby(rows, itemgetter("user_id"))][300:]  # new ones
    popular = dict(Counter(row["item_id"] for row in rows).most_common(10))
    hits = 0
    with tigon.Recommender.load(models / model_name, engine=engine) as recommender:
        for *events, target in users:
            history = [(each["item_id"], each["timestamp"]) for each in events]
            answer = recommender.recommend(history, now=target["timestamp"], exclude_seen=True)
            hits += target["item_id"] in [item.item_id for item in answer.items]
    assert hits > 2 * sum(events[-1]["item_id"] in popular for events in users)
