"""Sentinel and Cluster with no option in the URL: what is acknowledged outlives their faults."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.events.test_event_stores import crowd, retry, settings
from tests.support.processes import wait_until
from tests.support.redis_groups import RedisCluster
from tigon_models.catalogue.items import ItemRecord
from tigon_service.errors import StoreError, WritesRefused
from tigon_service.events.event import Event
from tigon_service.events.stores.base import START
from tigon_service.events.stores.merges import user_digest
from tigon_service.events.stores.urls import open_event_store
from tigon_service.items.replica import Replica
from tigon_service.items.stores.urls import open_store

USERS = [event.user_id for event in crowd("")]


def put(replica, item_id):
    replica.update([item_id], lambda _: {item_id: ItemRecord(item_id=item_id)})


def histories(store):
    return [each and "".join(each.item_ids) for each in store.histories(USERS)]


def test_a_cut_off_primary_acknowledges_nothing(sentinel_group):
    chosen = settings(sentinel_group.url, seconds=2)
    store, items = open_event_store(chosen), Replica(open_store(chosen))
    retry(lambda: put(items, "a"))
    retry(lambda: store.append(crowd("a")))
    old_primary = f"redis://tigon:secret@127.0.0.1:{sentinel_group.primary.port}"
    with sentinel_group.cut_off():
        with pytest.raises(WritesRefused, match="too few replicas"):
            store.append(crowd("x"))
        assert all(open_event_store(settings(f"{old_primary}?min_replicas=0")).append(crowd("y")))

    retry(lambda: store.append(crowd("b")))
    retry(lambda: put(items, "b"))
    assert histories(store) == ["ab"] * 100
    assert set(Replica(open_store(settings(sentinel_group.primary.url))).records) == {"a", "b"}


def test_a_promoted_replica_writes_alone_until_another_follows(sentinel_group):
    store = open_event_store(settings(sentinel_group.url, seconds=2))
    retry(lambda: store.append(crowd("a")))
    position = store.position()
    sentinel_group.fail_over()
    retry(lambda: store.append(crowd("b")))
    assert [entry.earlier for entry in store.read(position).entries] == [["a"]] * 100
    with pytest.raises(WritesRefused, match="min_replicas=1"):
        open_event_store(settings(f"{sentinel_group.url}?min_replicas=1")).append(crowd("c"))


def test_a_dead_node_affects_only_its_users_and_loses_nothing(needs_redis, tmp_path):
    with RedisCluster(tmp_path, replicas=1) as cluster:
        store = open_event_store(settings(cluster.url, seconds=2))
        retry(lambda: store.append(crowd("a", 900)))
        position = store.position()
        assert all(250 < node.client.dbsize() < 450 for node in cluster.primaries)

        (replica,) = cluster.replicas
        replica.client.config_set("cluster-replica-no-failover", "yes")
        replica.freeze()
        with pytest.raises(WritesRefused, match="too few replicas"):
            store.append(crowd("a"))
        with pytest.raises(WritesRefused, match="too few replicas"):
            [store.take_back(user, "taken by an unconfirmed try") for user in USERS]
        replica.thaw()
        cluster.primaries[-1].kill()
        with pytest.raises(StoreError) as caught:
            store.append(crowd("a"))
        assert "user-" not in str(caught.value)

        for each in (store, open_event_store(settings(cluster.url))):
            spared = [user for user, items in zip(USERS, histories(each), strict=True) if items]
            assert 50 < len(spared) < 80
            each.append([Event("b", 1, user) for user in spared])
        batch = store.read(position)
        assert (len(batch.entries), batch.unreachable) == (len(spared), 10)

        replica.client.execute_command("CLUSTER FAILOVER", "TAKEOVER")
        retry(lambda: store.append(crowd("b")))
        wait_until(lambda: histories(store) == ["ab"] * 100)
        assert len(store.read(batch.position).entries) == 100 - len(spared)


def test_calls_follow_a_slot_that_is_moving(shared_cluster, cluster_url):
    store = open_event_store(settings(cluster_url, seconds=60))
    store.append(crowd("a"))
    first, second, _ = shared_cluster.primaries
    (head, *_) = first.client.keys(f"{cluster_url.partition('prefix=')[2]}:events*:head")
    slot = first.client.execute_command("CLUSTER", "KEYSLOT", head)

    def refusals(name):
        return first.client.info("errorstats").get(f"errorstat_{name}", {"count": 0})["count"]

    with ThreadPoolExecutor(1) as pool:
        with shared_cluster.moving(slot, first, second) as move:
            first.client.migrate("127.0.0.1", second.port, [head], 0, 60_000)
            appending = pool.submit(store.append, crowd("b"))
            wait_until(lambda: refusals("TRYAGAIN") + refusals("ASK"))
            while move(100):
                pass
            asked = refusals("ASK")
            assert len(store.position()) == 32
            assert refusals("ASK") > asked
        assert all(appending.result())
    with shared_cluster.moving(slot, second, first):
        pass
    assert histories(store) == ["ab"] * 100
    assert len(store.read(START).entries) == 200


def test_a_released_cluster_s_erasures_reach_every_partition(shared_cluster, cluster_url):
    store = open_event_store(settings(cluster_url))
    erasures = {user_digest(user): 1 for user in USERS}
    (_, key) = store._keys(0, "erasures")  # where format 1 kept them all
    shared_cluster.primaries[0].client.zadd(key, erasures)
    assert store.append(crowd("a")).erased == 100
    assert store.erasures() == erasures
