"""What a Redis URL says: its servers, and Tigon's own options."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
from pydantic import NonNegativeInt, TypeAdapter
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from tigon_models.errors import InputError
from tigon_service.connections.redis_nodes import Address, Cluster, SentinelGroup, Server

DEFAULT_PREFIX = "tigon"
_FORMS = {
    "": "redis[s]://[USER:PASSWORD@]HOST[:PORT][/DB]",
    "cluster": "redis[s]+cluster://[USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]…]",
    "sentinel": "redis[s]+sentinel://[USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]…]/NAME[/DB]",
}


@dataclass(frozen=True)
class RedisUrl:
    name: str  # without any password
    servers: Server  # not connected yet
    prefix: str
    durable: bool
    min_replicas: int | None  # None leaves it to `servers`


def read_url(url: str, timeout: float) -> RedisUrl:
    scheme, _, rest = url.partition("://")
    transport, _, topology = scheme.partition("+")
    try:
        parts = urlsplit(f"{transport}://{rest}")
        options = dict(parse_qsl(parts.query))
        prefix = options.pop("prefix", DEFAULT_PREFIX)
        durable = TypeAdapter(bool).validate_python(options.pop("durable", True))
        counts: TypeAdapter[int | None] = TypeAdapter(NonNegativeInt | None)
        min_replicas = counts.validate_python(options.pop("min_replicas", None))
        servers = _servers(topology, transport, parts.netloc, parts.path, options, timeout)
    except (ValueError, TypeError, redis.RedisError):
        # The parser's own message can quote a password.
        raise InputError(
            f"store: expected {_FORMS[topology]}[?prefix=NAME] with redis-py's options, "
            "durable=false or min_replicas=N; percent-encode any of / ? # @ in the password"
        ) from None
    name = f"{scheme}://{parts.netloc.rpartition('@')[2]}{parts.path} ({prefix})"
    return RedisUrl(name, servers, prefix, durable, min_replicas)


def _servers(
    topology: str, transport: str, netloc: str, path: str, options: dict[str, str], timeout: float
) -> Server:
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
        return Server(redis.Redis.from_url(url, **common))

    given: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
    given = {name: given[name] for name in given.keys() - {"host", "port", "connection_class"}}
    if transport == "rediss":
        given["ssl"] = True
    if topology == "cluster":
        if given.pop("db", 0):
            raise ValueError("a Cluster has one database")
        return Cluster(_addresses(hosts, 6379), common | given)
    tls = {name: value for name, value in given.items() if name.startswith("ssl")}
    sentinels = redis.Sentinel(
        _addresses(hosts, 26379), sentinel_kwargs=common | tls | login, **common | given
    )
    return SentinelGroup(sentinels, service)


def _addresses(hosts: str, default_port: int) -> list[Address]:
    parsed = [urlsplit(f"//{host}") for host in hosts.split(",")]
    return [(each.hostname or "localhost", each.port or default_port) for each in parsed]
