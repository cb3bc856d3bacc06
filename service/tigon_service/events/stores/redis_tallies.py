"""The tallies in Redis. Each partition has its own part of a table, and a read sums them."""

import time
from collections import defaultdict
from collections.abc import Sequence

import orjson

from tigon_models.timestamps import DAY
from tigon_service.connections.redis import Call, RedisConnection
from tigon_service.events.stores.tallies import (
    HASH_BITS,
    MAX_FIELDS,
    MAX_SAMPLE,
    TALLIES_FORMAT,
    WRITER_SECONDS,
    Exposure,
    Increment,
    TallyBatch,
    UserSample,
)
from tigon_service.settings import Settings

_TABLES_AT_ONCE = 32  # a script blocks Redis

# Takes what `RedisTallies.encoded` gives, and milliseconds to keep the tables.
INCREMENT = f"""
local function increment(increments, lifetime)
    for _, each in ipairs(increments) do
        local key, field = KEYS[each[1]], each[2]
        if each[4] ~= '' and redis.call('HEXISTS', key, field) == 0
            and redis.call('HLEN', key) >= {MAX_FIELDS} then
            field = each[4]
        end
        redis.call('HINCRBYFLOAT', key, field, each[3])
        redis.call('PEXPIRE', key, lifetime)
    end
end
"""

# KEYS: the writer, the experiments, then those that the JSON points at. ARGV: the batch's number,
# milliseconds to keep things, the time, the sample's limit, the increments, the experiments.
_ADD = f"""{INCREMENT}
local call, lifetime = redis.call, ARGV[2]
if tonumber(call('GET', KEYS[1]) or 0) >= tonumber(ARGV[1]) then return end
call('SET', KEYS[1], ARGV[1], 'EX', {WRITER_SECONDS})
increment(cjson.decode(ARGV[5]), lifetime)
for _, each in ipairs(cjson.decode(ARGV[6])) do
    local level_key, arms = KEYS[each[2]], {{KEYS[each[2] + 1], KEYS[each[2] + 2]}}
    local level = math.max(tonumber(call('GET', level_key) or 0), each[4])
    local function thin()
        local bound = string.format('%.0f', 2 ^ ({HASH_BITS} - level))
        for _, arm in ipairs(arms) do call('ZREMRANGEBYSCORE', arm, bound, '+inf') end
    end
    thin()
    for _, user in ipairs(each[3]) do
        if tonumber(user[2]) < 2 ^ ({HASH_BITS} - level) then
            call('ZADD', arms[user[1] + 1], user[2], user[2])
        end
    end
    while call('ZCARD', arms[1]) + call('ZCARD', arms[2]) > tonumber(ARGV[4]) do
        level = level + 1
        thin()
    end
    call('SET', level_key, level, 'PX', lifetime)
    call('ZADD', KEYS[2], ARGV[3], each[1])
    call('ZREMRANGEBYSCORE', KEYS[2], '-inf', ARGV[3] - lifetime / 1000)
    for _, key in ipairs({{KEYS[2], arms[1], arms[2]}}) do call('PEXPIRE', key, lifetime) end
end
"""
_READ = """
local tables = {}
for i, key in ipairs(KEYS) do tables[i] = redis.call('HGETALL', key) end
return tables
"""
# KEYS: the level, the arms.
_SAMPLE = """
local call = redis.call
return {call('ZCARD', KEYS[2]), call('ZCARD', KEYS[3]), tonumber(call('GET', KEYS[1]) or 0)}
"""
_MEMBERS = "return redis.call('ZRANGE', KEYS[1], 0, -1)"
_FORGET = "for _, key in ipairs(KEYS) do redis.call('ZREM', key, ARGV[1]) end"


class RedisTallies:
    def __init__(self, redis: RedisConnection, prefixes: Sequence[str], settings: Settings) -> None:
        self._redis = redis
        self._prefixes = [f"{prefix}results-{TALLIES_FORMAT}:" for prefix in prefixes]
        self._experiments = self._prefixes[0] + "experiments"
        self.lifetime = int(settings.event_retention_days * DAY * 1000)

    def add(self, batch: TallyBatch) -> None:
        keys = [f"{self._prefixes[0]}writer:{batch.writer}", self._experiments]
        users, experiments = defaultdict(list), []
        for experiment, arm, user_hash in batch.exposures:
            users[experiment].append((arm, str(user_hash)))
        for experiment, exposed in users.items():
            experiments.append(
                (experiment, len(keys) + 1, exposed, batch.levels.get(experiment, 0))
            )
            keys += self._sample_keys(experiment)
        increments = orjson.dumps(self.encoded(batch.increments, 0, keys))
        limits = batch.number, self.lifetime, int(time.time()), MAX_SAMPLE
        self._redis.run([Call(_ADD, keys, (*limits, increments, orjson.dumps(experiments)))])

    def read(self, tables: Sequence[str]) -> list[dict[str, float]]:
        sums: list[dict[str, float]] = []
        for start in range(0, len(tables), _TABLES_AT_ONCE):
            names = tables[start : start + _TABLES_AT_ONCE]
            calls = [Call(_READ, [prefix + name for name in names]) for prefix in self._prefixes]
            for parts in zip(*self._redis.run(calls), strict=True):
                table: dict[str, float] = defaultdict(float)
                for cells in parts:
                    for field, amount in zip(cells[::2], cells[1::2], strict=True):
                        table[field.decode()] += float(amount)
                sums.append(dict(table))
        return sums

    def sample(self, experiment: str) -> UserSample:
        return UserSample(*self._redis.run([Call(_SAMPLE, self._sample_keys(experiment))])[0])

    def experiments(self) -> list[str]:
        return [name.decode() for name in self._redis.run([Call(_MEMBERS, [self._experiments])])[0]]

    def exposures(self, experiment: str) -> list[Exposure]:
        arms = self._redis.run([Call(_MEMBERS, [key]) for key in self._sample_keys(experiment)[1:]])
        return [Exposure(experiment, arm, int(user)) for arm in (0, 1) for user in arms[arm]]

    def forget_user(self, user_hash: int) -> None:
        arms = [self._sample_keys(name)[1:] for name in self.experiments()]
        self._redis.write([Call(_FORGET, keys, [user_hash]) for keys in arms])

    def encoded(
        self, increments: Sequence[Increment], partition: int, keys: list[str]
    ) -> list[tuple[int, str, str, str]]:
        """Return increments as INCREMENT takes them, and add their tables to a script's keys."""
        rows = []
        for table, field, amount, overflow in increments:
            if (key := self._prefixes[partition] + table) not in keys:
                keys.append(key)
            rows.append((keys.index(key) + 1, field, repr(amount), overflow))
        return rows

    def _sample_keys(self, experiment: str) -> list[str]:
        parts = ("level", "control", "variant")
        return [f"{self._prefixes[0]}sample:{experiment}:{part}" for part in parts]
