"""Runs a store's Lua scripts on one Redis, on the primary that Sentinel names, or on a Cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from hashlib import sha1
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.connection import parse_url
from redis.exceptions import NoScriptError, ReadOnlyError, RedisClusterException
from redis.retry import Retry

from tigon_models.errors import InputError
from tigon_service.errors import StoreError, WritesRefused

DEFAULT_PREFIX = "tigon"
_FORMS = {
    "": "redis[s]://[USER:PASSWORD@]HOST[:PORT][/DB]",
    "cluster": "redis[s]+cluster://[USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]…]",
    "sentinel": "redis[s]+sentinel://[USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]…]/NAME[/DB]",
}
# Redis refuses it whenever it would refuse to add data. It changes nothing: the key is never there.
_TRY_WRITING = "return redis.call('SET', KEYS[1], '', 'XX')"
# At `maxmemory`, Redis lets a script go on whose first write can't add data. KEYS[1] is a hash.
DESPITE_MAXMEMORY = "redis.call('HDEL', KEYS[1], '')"


class Call(NamedTuple):
    script: str
    keys: Sequence[str]  # of one slot
    arguments: Sequence[str | int | bytes] = ()


class RedisConnection:
    """Thread-safe, and connects at its first use. Failures become StoreError.

    `url` takes redis-py's options, and `prefix`, `min_replicas`, `sentinel_username` and
    `sentinel_password`.
    """

    def __init__(self, url: str, timeout: float) -> None:
        scheme, _, rest = url.partition("://")
        transport, _, topology = scheme.partition("+")
        self.is_cluster = topology == "cluster"
        try:
            parts = urlsplit(f"{transport}://{rest}")
            options = dict(parse_qsl(parts.query))
            self.prefix = options.pop("prefix", DEFAULT_PREFIX)
            # A Cluster's pipeline can't keep a WAIT on the connection that wrote.
            self._min_replicas = 0 if self.is_cluster else int(options.pop("min_replicas", 0))
            self._connect = _connector(
                topology, transport, parts.netloc, parts.path, options, timeout
            )
        except (ValueError, TypeError, redis.RedisError):
            # The parser's own message can quote a password.
            raise InputError(
                f"store: expected {_FORMS[topology]}[?prefix=NAME] with redis-py's options; "
                "percent-encode any of / ? # @ in the password"
            ) from None
        self.name = f"{scheme}://{parts.netloc.rpartition('@')[2]}{parts.path} ({self.prefix})"
        self._wait_milliseconds = max(int(timeout * 500), 1)
        self._client: Any = None

    def run(self, calls: Sequence[Call]) -> list[Any]:
        """Return each call's answer, after one round trip. Each call is atomic."""
        with self._reporting():
            return self._run(calls, 0)

    def write(self, calls: Sequence[Call]) -> list[Any]:
        """Like `run`, but waits for `min_replicas` to have what the calls wrote."""
        with self._reporting():
            return self._run(calls, self._min_replicas)

    def check_writable(self, prefixes: Sequence[str]) -> None:
        """Raise WritesRefused unless the nodes that hold these keys would take a write."""
        self.run([Call(_TRY_WRITING, [f"{prefix}probe"]) for prefix in prefixes])

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def _run(self, calls: Sequence[Call], replicas: int) -> list[Any]:
        if not calls:
            return []
        if self._client is None:
            self._client = self._connect()
        answers = self._send("EVALSHA", calls, replicas)
        again = [index for index, answer in enumerate(answers) if _did_not_run(answer)]
        if again:
            if any(map(_was_demoted, answers)) and not self.is_cluster:
                # redis-py would keep the connection, though the name may now mean another server.
                self._client.connection_pool.disconnect(inuse_connections=False)
            retried = self._send("EVAL", [calls[index] for index in again], replicas)
            for index, answer in zip(again, retried, strict=True):
                answers[index] = answer
        for answer in answers:
            if isinstance(answer, Exception):
                raise answer
        return answers

    def _send(self, verb: str, calls: Sequence[Call], replicas: int) -> list[Any]:
        """Return the answers, with errors among them."""
        commands: list[tuple[Any, ...]] = [
            (verb, script if verb == "EVAL" else _digest(script), len(keys), *keys, *arguments)
            for script, keys, arguments in calls
        ]
        try:
            if len(commands) == 1 and not replicas:
                return [self._client.execute_command(*commands[0])]
            pipeline = self._client.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)
            if replicas:
                pipeline.wait(replicas, self._wait_milliseconds)
            answers: list[Any] = pipeline.execute(raise_on_error=False)
        except redis.RedisError as error:
            return [error] * len(calls)
        if replicas and not (isinstance(reached := answers.pop(), int) and reached >= replicas):
            short = redis.RedisError(f"fewer replicas than min_replicas={replicas} took the write")
            return [answer if isinstance(answer, Exception) else short for answer in answers]
        return answers

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, RedisClusterException, OSError) as error:
            # A pipeline's error may quote its command, and so a user's ID.
            cause = str(error).rpartition("of pipeline caused error: ")[2].rstrip(".")
            if "'maxmemory'" in cause or "MISCONF" in cause:
                remedy = "raise its maxmemory, free its disk, or delete items or users"
                message = f"the store at {self.name} is full ({cause}); {remedy}"
                raise WritesRefused("full", message) from None
            if _was_demoted(error) or "NOREPLICAS" in cause:
                remedy = "retry after the failover, or point the URL at the primary"
                message = f"the store at {self.name} is read-only ({cause}); {remedy}"
                raise WritesRefused("read_only", message) from None
            remedy = "check Redis and the URL, then retry"
            if not self.is_cluster and type(error).__name__.startswith(("Moved", "Cluster")):
                remedy = "it is a node of a Cluster, so start the URL with redis+cluster://"
            raise StoreError(
                f"the store at {self.name} can't be used ({cause}); {remedy}"
            ) from None


def _connector(
    topology: str, transport: str, netloc: str, path: str, options: dict[str, str], timeout: float
) -> Callable[[], Any]:
    """Check a URL's parts, and return what makes its client."""
    common: dict[str, Any] = {
        "socket_timeout": timeout,
        "socket_connect_timeout": timeout,
        "retry": Retry(NoBackoff(), 0),  # callers answer 503, or poll again
        "protocol": 2,
    }
    credentials, at, hosts = netloc.rpartition("@")
    if topology == "sentinel":
        _, service, *database = path.split("/")
        path = f"/{int(database[0])}" if database else ""
        login = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    first = hosts.partition(",")[0] if topology else hosts
    url = f"{transport}://{credentials}{at}{first}{path}?{urlencode(options)}"
    redis.ConnectionPool.from_url(url, **common).make_connection()  # rejects unknown options
    if not topology:
        return partial(redis.Redis.from_url, url, **common)

    given: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
    given = {name: given[name] for name in given.keys() - {"host", "port", "connection_class"}}
    if transport == "rediss":
        given["ssl"] = True
    if topology == "cluster":
        if given.pop("db", 0):
            raise ValueError("a Cluster has one database")
        addresses = _addresses(hosts, 6379)
        return lambda: redis.RedisCluster(
            startup_nodes=[ClusterNode(*each) for each in addresses],  # type: ignore[no-untyped-call]
            require_full_coverage=False,
            dynamic_startup_nodes=False,
            **common | given,
        )
    tls = {name: value for name, value in given.items() if name.startswith("ssl")}
    sentinels = redis.Sentinel(
        _addresses(hosts, 26379), sentinel_kwargs=common | tls | login, **common | given
    )
    return partial(sentinels.master_for, service)


def _addresses(hosts: str, default_port: int) -> list[tuple[str, int]]:
    parsed = [urlsplit(f"//{host}") for host in hosts.split(",")]
    return [(each.hostname or "localhost", each.port or default_port) for each in parsed]


@cache
def _digest(script: str) -> str:
    return sha1(script.encode(), usedforsecurity=False).hexdigest()


def _was_demoted(answer: object) -> bool:
    """Whether a write went to a replica. Redis 6 and Sentinel's client each say it their way."""
    return isinstance(answer, ReadOnlyError) or (
        isinstance(answer, redis.RedisError)
        and any(sign in str(answer) for sign in ("READONLY", "master is now a"))
    )


def _did_not_run(answer: object) -> bool:
    return isinstance(answer, NoScriptError) or _was_demoted(answer)
