"""Runs a store's Lua scripts on one Redis, on the primary that Sentinel names, or on a Cluster.

redis-py's own Cluster client fails a whole pipeline when one node is down, and can't keep a WAIT
on the connection that wrote. So calls are routed here, over its plain connections.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha1
from typing import Any, NamedTuple

import redis
from redis.exceptions import (
    AskError,
    ClusterDownError,
    MovedError,
    NoScriptError,
    ReadOnlyError,
    TryAgainError,
)

from tigon_service.connections.redis_nodes import Cluster, Node
from tigon_service.connections.redis_urls import read_url
from tigon_service.errors import StoreError, WritesRefused

# Redis refuses it whenever it would refuse to add data. It changes nothing: the key is never there.
_TRY_WRITING = "return redis.call('SET', KEYS[1], '', 'XX')"
# At `maxmemory`, Redis lets a script go on whose first write can't add data. KEYS[1] is a hash.
DESPITE_MAXMEMORY = "redis.call('HDEL', KEYS[1], '')"
_INSPECTION_SECONDS = 2.0  # a worker's probes come sooner, so its writes never wait for one
_RESHARDING_PAUSE = 0.01
_FAILURES = (redis.RedisError, OSError)


class Call(NamedTuple):
    script: str
    keys: Sequence[str]  # of one slot
    arguments: Sequence[str | int | bytes] = ()


@dataclass(slots=True)
class _Attempt:
    call: Call
    answer: Any = None
    sends_script: bool = False  # instead of its digest
    importer: Node | None = None  # the node that an ASK named
    has_reconnected: bool = False

    def commands(self) -> list[tuple[Any, ...]]:
        script, keys, arguments = self.call
        start = ("EVAL", script) if self.sends_script else ("EVALSHA", _digest(script))
        command = (*start, len(keys), *keys, *arguments)
        return [("ASKING",), command] if self.importer else [command]


class RedisConnection:
    """Thread-safe, and connects at its first use. Failures become StoreError."""

    def __init__(self, url: str, timeout: float) -> None:
        self._url = read_url(url, timeout)
        self.name, self.prefix, self._servers = self._url.name, self._url.prefix, self._url.servers
        self.is_cluster = isinstance(self._servers, Cluster)
        self._timeout = timeout

    def run(self, calls: Sequence[Call]) -> list[Any]:
        """Return each call's answer, after one round trip. Each call is atomic."""
        return _without_errors(self._run(calls, is_write=False))

    def run_each(self, calls: Sequence[Call]) -> list[Any]:
        """Like `run`, but a call that fails has its StoreError for an answer."""
        return self._run(calls, is_write=False)

    def write(self, calls: Sequence[Call]) -> list[Any]:
        """Like `run`, but returns only once a crash or a failover would keep what was written."""
        return _without_errors(self._run(calls, is_write=True))

    def check_durable(self, prefixes: Sequence[str]) -> None:
        """Raise WritesRefused if a node that holds these keys is set up to lose writes."""
        for node in self._inspected(prefixes):
            self._check_settings(node)

    def check_writable(self, prefixes: Sequence[str]) -> None:
        """Raise WritesRefused unless the nodes that hold these keys would take a write."""
        for node in self._inspected(prefixes):
            self._check_settings(node)
            if node.replicas < node.replicas_needed:
                raise self._lacks_replicas(node)
        self.run([Call(_TRY_WRITING, [f"{prefix}probe"]) for prefix in prefixes])

    def close(self) -> None:
        self._servers.close()

    def _run(self, calls: Sequence[Call], *, is_write: bool) -> list[Any]:
        waiting = attempts = [_Attempt(call) for call in calls]
        deadline = time.monotonic() + self._timeout
        while waiting:
            self._exchange(waiting, is_write)
            waiting = [each for each in waiting if self._prepare_retry(each, deadline)]
            if any(isinstance(each.answer, TryAgainError) for each in waiting):
                time.sleep(_RESHARDING_PAUSE)
        return [
            self._explained(each.answer) if isinstance(each.answer, _FAILURES) else each.answer
            for each in attempts
        ]

    def _exchange(self, attempts: Sequence[_Attempt], is_write: bool) -> None:
        """Send each node its calls before reading any answer, so that the nodes work at once."""
        shares: dict[Node, list[_Attempt]] = defaultdict(list)
        for attempt in attempts:
            try:
                node = attempt.importer or self._servers.node_of(attempt.call.keys[0])
                shares[node].append(attempt)
            except _FAILURES as error:
                attempt.answer = error
        with ExitStack() as connections:
            sent = []
            for node, share in shares.items():
                try:
                    sent.append((node, share, *self._send(node, share, is_write, connections)))
                except (*_FAILURES, WritesRefused) as error:
                    self._fail(node, share, error)
            for node, share, connection, replicas in sent:
                try:
                    self._receive(node, share, connection, replicas)
                except (*_FAILURES, WritesRefused) as error:
                    connection.disconnect()
                    self._fail(node, share, error)

    def _send(
        self, node: Node, share: Sequence[_Attempt], is_write: bool, connections: ExitStack
    ) -> tuple[Any, int]:
        """Return the connection, and how many replicas it waits for."""
        commands, replicas = [command for each in share for command in each.commands()], 0
        if is_write:
            if node.risks or time.monotonic() - node.inspected_at > _INSPECTION_SECONDS:
                self._inspect(node)
            self._check_settings(node)
            if replicas := node.replicas_needed:
                if node.replicas < replicas:  # then it isn't worth the wait
                    self._inspect(node)
                    if node.replicas < (replicas := node.replicas_needed):
                        raise self._lacks_replicas(node)
                commands += [("WAIT", replicas, max(int(self._timeout * 500), 1))] * bool(replicas)
        pool = node.client.connection_pool
        connection: Any = pool.get_connection()

        def release(interruption: object, *_: object) -> None:
            if interruption:  # its answers would go to the next caller
                connection.disconnect()
            pool.release(connection)

        connections.push(release)
        connection.send_packed_command([_packed(commands, connection.encoder.encode)])
        return connection, replicas

    def _receive(
        self, node: Node, share: Sequence[_Attempt], connection: Any, replicas: int
    ) -> None:
        for attempt in share:
            if attempt.importer:
                _answer(connection)
            attempt.answer = _answer(connection)
            if _was_demoted(attempt.answer):
                connection.disconnect()
                raise attempt.answer
        errors = [each.answer for each in share if isinstance(each.answer, Exception)]
        confirmed = _answer(connection) if replicas else 0
        if not (isinstance(confirmed, int) and confirmed >= replicas) and len(errors) < len(share):
            raise self._lacks_replicas(node)
        if down := [error for error in errors if isinstance(error, ClusterDownError)]:
            self._servers.note_failure(node, down[0])

    def _fail(self, node: Node, share: Sequence[_Attempt], error: Exception) -> None:
        node.inspected_at = -_INSPECTION_SECONDS
        self._servers.note_failure(node, error)
        for attempt in share:
            attempt.answer = error

    def _prepare_retry(self, attempt: _Attempt, deadline: float) -> bool:
        """Return whether a call didn't run, and may if it is sent again."""
        if not isinstance(error := attempt.answer, redis.RedisError):
            return False
        if isinstance(error, NoScriptError) and not attempt.sends_script:
            attempt.sends_script = True
            return True
        if _was_demoted(error) and not attempt.has_reconnected:
            attempt.has_reconnected = True
            return True
        if not isinstance(cluster := self._servers, Cluster) or time.monotonic() > deadline:
            return False
        attempt.importer = None
        if isinstance(error, MovedError):
            cluster.note_move(error.slot_id, error.node_addr)
        elif isinstance(error, AskError):
            attempt.importer = cluster.node_at(error.node_addr)
        return isinstance(error, AskError | TryAgainError)  # a MovedError is an AskError

    def _inspected(self, prefixes: Sequence[str]) -> list[Node]:
        """Return those of these keys' nodes that answer, freshly inspected."""
        nodes, answered = set(), []
        for prefix in prefixes:
            with suppress(*_FAILURES):
                nodes.add(self._servers.node_of(prefix))
        for node in nodes:
            try:
                self._inspect(node)
                answered.append(node)
            except _FAILURES as error:
                self._servers.note_failure(node, error)
        return answered

    def _inspect(self, node: Node) -> None:
        """Managed servers forbid CONFIG, but INFO has all that matters."""
        info: Any
        try:
            info = node.client.info()
        except redis.ResponseError:
            info, risks = {}, ["permission to run INFO"]
        else:
            risks = [] if info.get("aof_enabled") else ["`appendonly yes`"]
            if info.get("maxmemory_policy", "noeviction") != "noeviction":
                risks.append("`maxmemory-policy noeviction`")
        node.risks = risks if self._url.durable else []
        replicas = (info.get(f"slave{n}", {}) for n in range(info.get("connected_slaves", 0)))
        node.replicas = sum(each.get("state") == "online" for each in replicas)
        if info.get("role") == "slave":  # it will refuse the write, or name the primary
            node.replicas_needed = 0
            return
        if (needed := self._url.min_replicas) is None:
            has_had_replicas = info.get("sync_full", 0) + info.get("sync_partial_ok", 0) > 0
            needed = self._servers.replicas_needed(node, has_had_replicas)
        node.replicas_needed, node.inspected_at = needed, time.monotonic()

    def _check_settings(self, node: Node) -> None:
        if risks := node.risks:
            raise WritesRefused(
                "not_durable",
                f"the store at {self.name} could lose what it acknowledges; give Redis "
                f"{' and '.join(risks)}, or accept the risk with ?durable=false in the store's URL",
            )

    def _lacks_replicas(self, node: Node) -> WritesRefused:
        return WritesRefused(
            "not_durable",
            f"the store at {self.name} has too few replicas following (min_replicas="
            f"{node.replicas_needed}), so a failover could lose this write; retry once they "
            "follow, or accept the risk with ?min_replicas=0 in the store's URL",
        )

    def _explained(self, error: Exception) -> StoreError:
        cause = str(error).rstrip(".")
        if "'maxmemory'" in cause or "MISCONF" in cause:
            remedy = "raise its maxmemory, free its disk, or delete items or users"
            return WritesRefused("full", f"the store at {self.name} is full ({cause}); {remedy}")
        if _was_demoted(error) or "NOREPLICAS" in cause:
            remedy = "retry after the failover, or point the URL at the primary"
            message = f"the store at {self.name} is read-only ({cause}); {remedy}"
            return WritesRefused("read_only", message)
        remedy = "check Redis and the URL, then retry"
        if not self.is_cluster and type(error).__name__.startswith(("Moved", "Cluster")):
            remedy = "it is a node of a Cluster, so start the URL with redis+cluster://"
        return StoreError(f"the store at {self.name} can't be used ({cause}); {remedy}")


def _packed(commands: Sequence[tuple[Any, ...]], encode: Callable[[Any], bytes]) -> bytes:
    """redis-py copies its buffer for each of a call's many keys, and sends it in several parts."""
    parts = []
    for command in commands:
        parts.append(b"*%d\r\n" % len(command))
        parts += [b"$%d\r\n%b\r\n" % (len(each), each) for each in map(encode, command)]
    return b"".join(parts)


def _answer(connection: Any) -> Any:
    try:
        return connection.read_response()
    except redis.ResponseError as error:
        return error


def _without_errors(answers: list[Any]) -> list[Any]:
    for answer in answers:
        if isinstance(answer, StoreError):
            raise answer
    return answers


@cache
def _digest(script: str) -> str:
    return sha1(script.encode(), usedforsecurity=False).hexdigest()


def _was_demoted(answer: object) -> bool:
    """Whether a write went to a replica. Redis 6 and Sentinel's client each say it their way."""
    return isinstance(answer, ReadOnlyError) or (
        isinstance(answer, redis.RedisError)
        and any(sign in str(answer) for sign in ("READONLY", "master is now a"))
    )
