"""A real Redis Cluster, and a real primary with a replica and Sentinels, on loopback."""

from contextlib import ExitStack
from pathlib import Path

from tests.support.processes import RedisServer, free_port, wait_until

SLOTS = 16384
_SYNC_AT_ONCE = ["--repl-diskless-sync-delay", 0]


def _hosts(servers):
    return ",".join(f"127.0.0.1:{server.port}" for server in servers)


def wait_for_replica(primary):
    """Return once a replica has all that `primary` holds."""

    def caught_up():
        info = primary.client.info("replication")
        replica = info.get("slave0", {})
        return replica.get("state") == "online" and replica["offset"] >= offset

    primary.client.publish(
        "tick", ""
    )  # so that the offset is above that of a replica still loading
    offset = primary.client.info("replication")["master_repl_offset"]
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
    """`primaries` share the slots equally. With `replicated`, the last one has a `replica`."""

    def __init__(self, folder, *, primaries=3, replicated=False, durable=False):
        self._folder, self._durable = Path(folder), durable
        self._size, self._replicated = primaries, replicated

    def _start(self):
        nodes, buses = [], []
        for number in range(self._size + self._replicated):
            buses.append(free_port())
            options = ["--cluster-enabled", "yes", "--cluster-port", buses[-1], *_SYNC_AT_ONCE]
            options += ["--cluster-node-timeout", 2000, "--cluster-require-full-coverage", "no"]
            node = RedisServer(self._folder / str(number), *options, durable=self._durable)
            nodes.append(self._running.enter_context(node))
            node.client.execute_command("CLUSTER SET-CONFIG-EPOCH", number + 1)
        self.primaries, self.url = nodes[: self._size], f"redis+cluster://{_hosts(nodes)}"
        for number, node in enumerate(self.primaries):
            first, stop = (SLOTS * each // self._size for each in (number, number + 1))
            node.client.execute_command("CLUSTER ADDSLOTSRANGE", first, stop - 1)
        for number, node in enumerate(nodes):
            for other, bus in zip(nodes[:number], buses, strict=False):
                node.client.execute_command("CLUSTER MEET", "127.0.0.1", other.port, bus)
        wait_until(lambda: all(map(self._is_ready, nodes)))
        if self._replicated:
            self.replica = nodes[-1]
            primary_id = self.primaries[-1].client.execute_command("CLUSTER MYID")
            self.replica.client.execute_command("CLUSTER REPLICATE", primary_id)
            wait_for_replica(self.primaries[-1])

    @staticmethod
    def _is_ready(node):
        info = node.client.execute_command("CLUSTER INFO")
        return info["cluster_state"] == "ok" and int(info["cluster_slots_ok"]) == SLOTS


class _Sentinel(RedisServer):
    def command(self):
        return ["redis-server", str(self.folder / "sentinel.conf"), "--sentinel"]


class SentinelGroup(_Group):
    """A `primary`, a `replica` and their Sentinels. A killed server can be started again."""

    NAME = "shop"

    def __init__(self, folder, *, sentinels=1, down_after_seconds=0.5, durable=False):
        self._folder, self._durable = Path(folder), durable
        self._count, self._down_after = sentinels, round(down_after_seconds * 1000)

    def _start(self):
        self.primary, self.replica = (
            self._running.enter_context(
                RedisServer(self._folder / name, *_SYNC_AT_ONCE, durable=self._durable)
            )
            for name in ("first", "second")
        )
        self.replica.client.replicaof("127.0.0.1", self.primary.port)
        wait_for_replica(self.primary)
        self.sentinels = [_Sentinel(self._folder / f"sentinel-{n}") for n in range(self._count)]
        quorum = self._count // 2 + 1
        for sentinel in self.sentinels:
            (sentinel.folder / "sentinel.conf").write_text(
                f"sentinel monitor {self.NAME} 127.0.0.1 {self.primary.port} {quorum}\n"
                f"sentinel down-after-milliseconds {self.NAME} {self._down_after}\n"
                f"sentinel failover-timeout {self.NAME} 3000\n"
            )
            self._running.enter_context(sentinel)
        self.url = f"redis+sentinel://{_hosts(self.sentinels)}/{self.NAME}"
        wait_until(lambda: all(map(self._knows_the_group, self.sentinels)))

    def fail_over(self):
        """Kill the primary, and wait for Sentinel to promote the replica. The two swap names."""
        self.primary.kill()
        self.primary, self.replica = self.replica, self.primary
        ask = self.sentinels[0].client.sentinel_master
        wait_until(lambda: ask(self.NAME)["port"] == self.primary.port)

    def rejoin(self):
        """Start the killed server as the replica, ready for the next failover."""
        self.replica.start().client.replicaof("127.0.0.1", self.primary.port)
        wait_for_replica(self.primary)
        wait_until(lambda: all(map(self._knows_the_group, self.sentinels)))

    def _knows_the_group(self, sentinel):
        replicas = sentinel.client.sentinel_slaves(self.NAME)
        others = sentinel.client.sentinel_master(self.NAME)["num-other-sentinels"]
        linked = any(each.get("master-link-status") == "ok" for each in replicas)
        return linked and others == self._count - 1
