"""A release's models give the answers that they gave then, item for item."""

import tigon
from tests.released.answers import ask, assert_none, differences, replay_in_process
from tests.support.processes import Service


def replay(client, exchanges):
    for each in exchanges:
        recorded = {"status": each["status"], "answer": each["answer"]}
        answered = ask(client, each["method"], each["path"], each["body"])
        yield from differences(recorded, answered, f"[{each['name']}] ")


def test_the_service_answers_as_it_did(release, models, model_name):
    with Service(models / model_name) as service:
        assert_none(replay(service.client, release.exchanges(model_name)))


def test_pytorch_answers_as_the_service_did(release, models, model_name):
    """The weights that PyTorch reads are another file than the graphs that the service ran."""
    recommender = tigon.Recommender.load(models / model_name, engine="torch")
    sample = release.rankings(model_name, "trained")[::3]
    assert_none(replay_in_process(recommender, sample))
