"""Fixtures that start a real Redis."""

import uuid

import pytest

from tests.support.processes import RedisServer
from tests.support.programs import require_program
from tests.support.redis_groups import RedisCluster, SentinelGroup


@pytest.fixture(scope="session")
def needs_redis():
    how = "`apt-get install redis-server` or `brew install redis`"
    require_program("redis-server", install=how)


@pytest.fixture(scope="session")
def shared_redis(needs_redis, tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis_url(shared_redis):
    """The URL of an empty store: a fresh key prefix in a Redis that tests share."""
    return f"{shared_redis.url}?prefix={uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def shared_cluster(needs_redis, tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster_url(shared_cluster):
    """The URL of an empty store on a Cluster of three nodes that tests share."""
    return f"{shared_cluster.url}?prefix={uuid.uuid4().hex}"


@pytest.fixture
def sentinel_group(needs_redis, tmp_path):
    with SentinelGroup(tmp_path / "sentinel") as group:
        yield group
