"""A lock in a bucket."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tigon_models.buckets import lease
from tigon_models.buckets.client import Bucket
from tigon_models.buckets.lease import Lease
from tigon_models.errors import BucketError, BundleError


@pytest.fixture
def bucket(s3_url, monkeypatch):
    monkeypatch.setattr(lease, "POLL_SECONDS", 0.01)
    return Bucket(s3_url)


def test_holders_take_turns(bucket):
    def add_one(_):
        (own := Lease(bucket, "lock")).acquire(wait=True)
        found = bucket.read("count")
        bucket.write("count", (found.data if found else b"") + b"1")
        own.release()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(12)))
    assert bucket.read("count").data == b"1" * 12


def test_a_refused_write_never_fails_the_next(bucket):
    """The server drops the connection after a refusal, which races with its reuse."""
    bucket.write("lock", b"held")
    with ThreadPoolExecutor(8) as pool:
        assert not any(pool.map(lambda it: bucket.write_if("lock", it, None), [b"", b"x"] * 200))


def test_a_live_holder_keeps_its_lock(bucket, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.02)
    first, second = Lease(bucket, "lock"), Lease(bucket, "lock")
    assert (first.acquire(wait=False), second.acquire(wait=False)) == (True, False)
    first.release()
    assert second.acquire(wait=False)
    second.release()


def test_a_silent_holder_loses_its_lock_and_cant_free_it(bucket, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 3600)
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.05)
    first, second = Lease(bucket, "lock"), Lease(bucket, "lock")
    assert (first.acquire(wait=False), second.acquire(wait=False)) == (True, True)
    with pytest.raises(BundleError, match="took over"):
        first.renew()
    first.release()
    second.renew()
    second.release()


def test_a_write_whose_answer_was_lost_costs_no_lock(bucket, monkeypatch):
    write_if, answers = bucket.write_if, iter([False] * 4)
    monkeypatch.setattr(bucket, "write_if", lambda *given: write_if(*given) & next(answers, True))
    (own := Lease(bucket, "lock")).acquire(wait=False)
    own.renew()
    own.release()
    assert bucket.read("lock").data == b""


@pytest.mark.parametrize("write_if", [lambda *_: False, lambda b, n, d, _: not b.write(n, d)])
def test_a_server_without_conditional_writes_is_refused(bucket, monkeypatch, write_if):
    monkeypatch.setattr(Bucket, "write_if", write_if)
    with pytest.raises(BucketError, match="conditional writes"):
        Lease(bucket, "lock").acquire(wait=True)


def test_a_server_that_ignores_if_match_is_refused(bucket, monkeypatch):
    write_if = bucket.write_if

    def ignoring(name, data, expected):
        return write_if(name, data, expected and bucket.read(name))

    monkeypatch.setattr(bucket, "write_if", ignoring)
    with pytest.raises(BucketError, match="conditional writes"):
        Lease(bucket, "lock").acquire(wait=True)
