"""Which Redis server holds a key, and what a write there must wait for."""

import logging
import math
import random
import threading
import time
from contextlib import suppress
from typing import Any

import redis
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

logger = logging.getLogger(__name__)

Address = tuple[str, int]

_RECOVERY_SECONDS = 0.2  # between looks at a Cluster's node that is down


class Node:
    """One server, and what its last inspection found."""

    def __init__(self, client: redis.Redis) -> None:
        self.client = client
        self.inspected_at = -math.inf
        self.risks: list[str] = []  # settings to change, since they lose writes
        self.replicas = 0  # that follow it
        self.replicas_needed = 0  # to confirm a write

    def disconnect(self) -> None:
        """Connect anew, since the server's name may now mean another one."""
        self.client.connection_pool.disconnect(inuse_connections=False)


class Server:
    """One Redis. It alone can say whether it has replicas."""

    def __init__(self, client: redis.Redis) -> None:
        self._node = Node(client)

    def node_of(self, key: str) -> Node:
        return self._node

    def replicas_needed(self, node: Node, has_had_replicas: bool) -> int:
        """Return how many replicas must have a write, so that no failover loses it."""
        return min(node.replicas, 1)

    def note_failure(self, node: Node, error: Exception) -> None:
        node.disconnect()

    def close(self) -> None:
        self._node.client.close()


class SentinelGroup(Server):
    def __init__(self, sentinels: redis.Sentinel, name: str) -> None:
        super().__init__(sentinels.master_for(name))
        self._sentinels, self._name = sentinels, name

    def replicas_needed(self, node: Node, has_had_replicas: bool) -> int:
        """SENTINEL FAILOVER may promote any live replica while the primary still takes writes."""
        try:
            # This drops the connections to a primary that was replaced, and sorts the Sentinels.
            node.client.connection_pool.get_master_address()  # type: ignore[attr-defined]
            listed = self._sentinels.sentinels[0].sentinel_slaves(self._name)
        except redis.RedisError:
            return max(node.replicas_needed, int(has_had_replicas))
        live = sum(
            not (each["is_sdown"] or each["is_disconnected"])
            and (each.get("master-link-status") == "ok" or each.get("role-reported") == "master")
            for each in listed
        )
        return max(live, min(node.replicas, 1), int(bool(listed) and has_had_replicas))


class Cluster(Server):
    """Calls to a node that is down fail at once, until a thread finds it or its successor."""

    def __init__(self, addresses: list[Address], options: dict[str, Any]) -> None:
        self._options = options
        self._nodes: dict[Address, Node] = {}
        self._slots: list[Node | None] = []
        self._failures: dict[Node, str] = {}
        self._recovering, self._recovered_at = threading.Lock(), -math.inf
        for address in addresses:
            self.node_at(address)

    def node_at(self, address: Address) -> Node:
        if (node := self._nodes.get(address)) is None:
            node = self._nodes.setdefault(address, Node(redis.Redis(*address, **self._options)))
        return node

    def node_of(self, key: str) -> Node:
        if not self._slots:
            self._load_slots()
        node = self._slots[key_slot(key.encode())]
        if node is not None and (failure := self._failures.get(node)) is None:
            return node
        self._start_recovery()
        raise redis.ConnectionError("no node serves a slot" if node is None else failure)

    def note_move(self, slot: int, address: Address) -> None:
        self._slots[slot] = self.node_at(address)

    def replicas_needed(self, node: Node, has_had_replicas: bool) -> int:
        lines = [line.split() for line in _ask(node, "NODES").decode().splitlines()]
        (own_id,) = (node_id for node_id, _, flags, *_ in lines if "myself" in flags)
        listed = [flags for _, _, flags, primary, *_ in lines if primary == own_id]
        is_expected = any(has_had_replicas or "fail" not in flags for flags in listed)
        return int(is_expected or node.replicas > 0)

    def note_failure(self, node: Node, error: Exception) -> None:
        if isinstance(error, redis.ConnectionError | redis.TimeoutError):
            if node not in self._failures:
                logger.error("A node of the Cluster is down, and so are its users: %s", error)
            self._failures[node] = str(error)
        self._start_recovery()

    def close(self) -> None:
        for node in list(self._nodes.values()):
            node.client.close()

    def _start_recovery(self) -> None:
        is_due = time.monotonic() - self._recovered_at > _RECOVERY_SECONDS
        if is_due and self._recovering.acquire(blocking=False):
            threading.Thread(target=self._recover, daemon=True).start()

    def _recover(self) -> None:
        try:
            with suppress(redis.RedisError):
                self._load_slots()
            for node in list(self._failures):
                with suppress(redis.RedisError):
                    node.client.ping()
                    del self._failures[node]
        finally:
            self._recovered_at = time.monotonic()
            self._recovering.release()

    def _load_slots(self) -> None:
        """Ask any node, since one that is cut off from the others doesn't know of a failover."""
        nodes = list(self._nodes.items())
        nodes.sort(key=lambda each: (each[1] in self._failures, random.random()))
        for left, ((own_host, _), node) in enumerate(nodes, start=1 - len(nodes)):
            try:
                ranges = _ask(node, "SLOTS")
            except redis.RedisError:
                if not left:
                    raise
                continue
            slots: list[Node | None] = [None] * REDIS_CLUSTER_HASH_SLOTS
            for first, last, (host, port, *_), *_ in ranges:
                primary = self.node_at((host.decode() if host else own_host, port))
                slots[first : last + 1] = [primary] * (last + 1 - first)
            self._slots = slots
            return


def _ask(node: Node, subcommand: str) -> Any:
    return node.client.execute_command("CLUSTER", subcommand)  # type: ignore[no-untyped-call]
