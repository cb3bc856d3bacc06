"""A real Redis Cluster, and a real primary with replicas and Sentinels, on loopback."""

from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import redis

from tests.support.processes import RedisServer, free_port, wait_until

SLOTS = 16384
_SYNC_AT_ONCE = ["--repl-diskless-sync-delay", 0]
_OWN_USER = ["--user", "tigon", "on", ">secret", "~*", "&*", "+@all"]


def _hosts(servers):
    return ",".join(f"127.0.0.1:{server.port}" for server in servers)


def wait_for_replica(primary, count=1):
    """Return once so many replicas have all that `primary` holds."""
    with redis.Redis("127.0.0.1", primary.port, single_connection_client=True) as client:

        def caught_up():
            client.script_flush()  # a write that names no key
            return client.wait(count, 100) >= count

        wait_until(caught_up)


class _Group:
    """Its servers run for the length of a `with` block."""

    def __enter__(self):
        with ExitStack() as self._running:
            self._start()
            self._running = self._running.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()


class RedisCluster(_Group):
    """`primaries` share the slots equally. The last few have `replicas`, in the same order."""

    def __init__(self, folder, *, primaries=3, replicas=0, durable=False):
        self._folder, self._durable = Path(folder), durable
        self._size, self._replicated = primaries, replicas

    def _start(self):
        nodes, buses = [], []
        for number in range(self._size + self._replicated):
            buses.append(free_port())
            options = ["--cluster-enabled", "yes", "--cluster-port", buses[-1], *_SYNC_AT_ONCE]
            options += ["--cluster-node-timeout", 2000, "--cluster-require-full-coverage", "no"]
            node = RedisServer(self._folder / str(number), *options, durable=self._durable)
            nodes.append(self._running.enter_context(node))
            node.client.execute_command("CLUSTER SET-CONFIG-EPOCH", number + 1)
        self.primaries, self.replicas = nodes[: self._size], nodes[self._size :]
        self.url = f"redis+cluster://{_hosts(nodes)}"
        for number, node in enumerate(self.primaries):
            first, stop = (SLOTS * each // self._size for each in (number, number + 1))
            node.client.execute_command("CLUSTER ADDSLOTSRANGE", first, stop - 1)
        for number, node in enumerate(nodes):
            for other, bus in zip(nodes[:number], buses, strict=False):
                node.client.execute_command("CLUSTER MEET", "127.0.0.1", other.port, bus)
        wait_until(lambda: all(map(self._is_ready, nodes)))
        pairs = list(zip(self.primaries[::-1], self.replicas[::-1], strict=False))
        for primary, replica in pairs:
            replica.client.execute_command("CLUSTER REPLICATE", _node_id(primary))
        for primary, _ in pairs:
            wait_for_replica(primary)

    def fail_over(self):
        """Kill the last primary, and wait for its replica to take over. The two swap places."""
        self.primaries[-1].kill()
        self.primaries[-1], self.replicas[-1] = self.replicas[-1], self.primaries[-1]
        wait_until(lambda: self.primaries[-1].client.role()[0] == b"master")

    def rejoin(self):
        self.replicas[-1].start()
        wait_for_replica(self.primaries[-1])

    @contextmanager
    def moving(self, slot, source, target):
        """Give a function that moves so many of a slot's keys. The rest move afterwards."""

        def move(count):
            keys = source.client.execute_command("CLUSTER", "GETKEYSINSLOT", slot, count)
            if keys:
                source.client.migrate("127.0.0.1", target.port, keys, 0, 60_000)
            return len(keys)

        target.client.execute_command("CLUSTER SETSLOT", slot, "IMPORTING", _node_id(source))
        source.client.execute_command("CLUSTER SETSLOT", slot, "MIGRATING", _node_id(target))
        yield move
        while move(10):
            pass
        for node in (target, source):
            node.client.execute_command("CLUSTER SETSLOT", slot, "NODE", _node_id(target))

    @staticmethod
    def slots_in_use(node):
        keys = node.client.scan_iter(count=1000)
        return sorted({redis.crc.key_slot(key) for key in keys})

    @staticmethod
    def _is_ready(node):
        info = node.client.execute_command("CLUSTER INFO")
        return info["cluster_state"] == "ok" and int(info["cluster_slots_ok"]) == SLOTS


def _node_id(node):
    return node.client.execute_command("CLUSTER MYID")


class _Sentinel(RedisServer):
    def command(self):
        return ["redis-server", str(self.folder / "sentinel.conf"), "--sentinel"]


class SentinelGroup(_Group):
    """A `primary`, its `replicas` and their Sentinels. A killed server can be started again."""

    NAME = "shop"

    def __init__(self, folder, *, replicas=1, sentinels=1, down_after_seconds=0.5, durable=False):
        self._folder, self._durable, self._size = Path(folder), durable, replicas + 1
        self._count, self._down_after = sentinels, round(down_after_seconds * 1000)

    def _start(self):
        self.primary, *self.replicas = (
            self._running.enter_context(
                RedisServer(
                    self._folder / str(n), *_SYNC_AT_ONCE, *_OWN_USER, durable=self._durable
                )
            )
            for n in range(self._size)
        )
        self._follow()
        self.sentinels = [
            _Sentinel(self._folder / f"sentinel-{n}", forgetful=True) for n in range(self._count)
        ]
        quorum = self._count // 2 + 1
        for sentinel in self.sentinels:
            (sentinel.folder / "sentinel.conf").write_text(
                f"sentinel monitor {self.NAME} 127.0.0.1 {self.primary.port} {quorum}\n"
                f"sentinel down-after-milliseconds {self.NAME} {self._down_after}\n"
                f"sentinel failover-timeout {self.NAME} 3000\n"
            )
            self._running.enter_context(sentinel)
        self.url = f"redis+sentinel://tigon:secret@{_hosts(self.sentinels)}/{self.NAME}"
        self._wait_for_sentinels()

    def fail_over(self):
        """Kill the primary, and wait for Sentinel to promote a replica. The two swap places."""
        self.primary.kill()
        self._wait_for_promotion()

    def rejoin(self):
        """Start the killed server as a replica, ready for the next failover."""
        self.replicas[-1].start()
        self.settle()

    @contextmanager
    def cut_off(self):
        """Part the primary from its replicas and Sentinels, which log in as the default user.

        Tigon still reaches it. The block ends with a replica's promotion, and the link's return.
        """
        with redis.Redis(
            "127.0.0.1", self.primary.port, username="tigon", password="secret"
        ) as own:
            own.execute_command("ACL SETUSER", "default", "off")
            own.client_kill_filter(_type="slave")
            own.client_kill_filter(user="default")
            yield
            self._wait_for_promotion()
            own.execute_command("ACL SETUSER", "default", "on")

    def switch_over(self):
        """Run SENTINEL FAILOVER, which leaves the old primary taking writes until `settle`."""

        def is_started():
            with suppress(redis.ResponseError):  # Sentinel has yet to hear from a replica
                return self.sentinels[0].client.sentinel_failover(self.NAME)

        wait_until(is_started)
        self._wait_for_promotion()

    def settle(self):
        """Make the old primary a replica, as Sentinel would after some seconds."""
        self._follow()
        self._wait_for_sentinels()

    def _follow(self):
        for replica in self.replicas:
            replica.client.connection_pool.disconnect()
            replica.client.replicaof("127.0.0.1", self.primary.port)
        wait_for_replica(self.primary, len(self.replicas))

    def _wait_for_promotion(self):
        ask, old = self.sentinels[0].client.sentinel_master, self.primary
        wait_until(lambda: ask(self.NAME)["port"] != old.port)
        (self.primary,) = (each for each in self.replicas if each.port == ask(self.NAME)["port"])
        self.replicas = [*(each for each in self.replicas if each is not self.primary), old]

    def _wait_for_sentinels(self):
        def knows_the_group(sentinel):
            replicas = sentinel.client.sentinel_slaves(self.NAME)
            others = sentinel.client.sentinel_master(self.NAME)["num-other-sentinels"]
            linked = sum(each.get("master-link-status") == "ok" for each in replicas)
            return linked == len(self.replicas) and others == self._count - 1

        wait_until(lambda: all(map(knows_the_group, self.sentinels)))
