"""Where the events' keys are in Redis. One server has one partition, and a Cluster has 32."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import count

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from tigon_service.connections.redis import Call, RedisConnection
from tigon_service.events.stores import redis_scripts as scripts
from tigon_service.events.stores.appending import owner_digest

CLUSTER_PARTITIONS = 32  # part of the format
_MEMBERS_AT_ONCE = 100


class Partitions:
    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis
        tags = _spread_tags(CLUSTER_PARTITIONS) if redis.is_cluster else [""]
        self.prefixes = [f"{redis.prefix}:events{tag}:" for tag in tags]

    def __len__(self) -> int:
        return len(self.prefixes)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def keys(self, partition: int, *names: str) -> list[str]:
        """Return a partition's head, and then these keys of it."""
        return [self.prefixes[partition] + name for name in ("head", *names)]

    def locate(self, owner: str) -> tuple[int, str]:
        """Return an owner's partition and key. Redis quotes keys in errors, so they hold no ID."""
        number, digest = _hashed(owner)
        partition = number % len(self.prefixes)
        return partition, self.prefixes[partition] + digest

    def owner_keys(self, owner: str, *names: str) -> list[str]:
        """Return the keys that a script needs to change a history, and then these."""
        partition, key = self.locate(owner)
        head, owners, ids, *others = self.keys(partition, "owners", "ids", *names)
        return [head, owners, ids, key, *others]

    def scan(self, partition: int, name: str, command: str) -> Iterator[dict[bytes, bytes]]:
        """Yield a sorted set's scores (ZSCAN) or a hash's values (HSCAN), in blocks."""
        keys, cursor = self.keys(partition, name), b"0"
        while True:
            call = Call(scripts.SCAN, keys, (command, cursor, _MEMBERS_AT_ONCE))
            ((cursor, cells),) = self._redis.run([call])
            yield dict(zip(cells[::2], cells[1::2], strict=True))
            if cursor == b"0":
                return


@lru_cache(maxsize=1024)  # a call locates its users once to read, and again to write
def _hashed(owner: str) -> tuple[int, str]:
    digest = owner_digest(owner)
    return int.from_bytes(digest[:2]), digest.hex()


def _spread_tags(partitions: int) -> list[str]:
    """Return hash tags with evenly spaced slots, so that the nodes get equal shares of users."""
    tags: dict[int, str] = {}
    numbers = count()
    while len(tags) < partitions:
        tag = f"{{{next(numbers)}}}"
        tags.setdefault(key_slot(tag.encode()) * partitions // REDIS_CLUSTER_HASH_SLOTS, tag)
    return [tags[partition] for partition in range(partitions)]
