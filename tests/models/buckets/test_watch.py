"""What callers get while a bucket hangs or fails."""

from queue import SimpleQueue

import pytest

from tests.support.processes import wait_until
from tigon_models.buckets import watch
from tigon_models.buckets.watch import Watch
from tigon_models.errors import BucketError


@pytest.fixture
def answers():
    return SimpleQueue()


@pytest.fixture
def watched(answers):
    def read(_):
        if isinstance(answer := answers.get(timeout=60), Exception):
            raise answer
        return answer

    answers.put("first")
    found = Watch("s3://shop/model", read)
    assert found.recent(3600) == "first"
    return found


def test_a_sound_bucket_is_asked_again_only_when_due(watched, answers, monkeypatch):
    monkeypatch.setattr(watch, "PATIENCE_SECONDS", 60)
    answers.put("second")
    assert (watched.recent(3600), watched.recent(0)) == ("first", "second")


def test_a_hanging_bucket_holds_no_caller_up(watched, answers, monkeypatch):
    monkeypatch.setattr(watch, "PATIENCE_SECONDS", 0.01)
    assert [watched.recent(0) for _ in range(3)] == ["first"] * 3
    answers.put("second")
    wait_until(lambda: watched.recent(3600) == "second")


def test_an_outage_is_logged_once_and_nobody_waits_for_it(watched, answers, monkeypatch, caplog):
    monkeypatch.setattr(watch, "PATIENCE_SECONDS", 3600)
    for _ in range(2):
        answers.put(BucketError("it is down"))
        with pytest.raises(BucketError):
            watched.read()
    assert caplog.text.count("it is down") == 1
    assert watched.recent(0) == "first"
    answers.put("second")
    wait_until(lambda: watched.recent(3600) == "second")
