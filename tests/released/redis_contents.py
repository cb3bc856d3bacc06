"""A Redis database as JSON. Unlike a dump, it loads into any version of Redis."""

from base64 import b64decode, b64encode

_BINARY = "surrogateescape"  # some fields are named by a hash's bytes


def _text(value):
    return b64encode(value).decode()


def _encoded(fields):
    return {name.decode(errors=_BINARY): _text(value) for name, value in fields.items()}


def _decoded(fields):
    return {name.encode(errors=_BINARY): b64decode(value) for name, value in fields.items()}


def read_contents(client):
    contents = {}
    for key in sorted(key.decode() for key in client.scan_iter()):
        match client.type(key):
            case b"hash":
                contents[key] = {"hash": _encoded(client.hgetall(key))}
            case b"stream":
                entries = client.xrange(key)
                contents[key] = {"stream": {at.decode(): _encoded(each) for at, each in entries}}
            case b"list":
                contents[key] = {"list": list(map(_text, client.lrange(key, 0, -1)))}
            case b"zset":
                members = client.zrange(key, 0, -1, withscores=True)
                contents[key] = {"zset": {_text(member): score for member, score in members}}
            case b"set":
                contents[key] = {"set": sorted(map(_text, client.smembers(key)))}
            case b"string":
                contents[key] = {"string": _text(client.get(key))}
            case other:
                raise NotImplementedError(f"{key} is a {other.decode()}")
    return contents


def write_contents(client, contents):
    for key, value in contents.items():
        if "hash" in value:
            client.hset(key, mapping=_decoded(value["hash"]))
        for each in value.get("list", ()):
            client.rpush(key, b64decode(each))
        for member, score in value.get("zset", {}).items():
            client.zadd(key, {b64decode(member): score})
        for each in value.get("set", ()):
            client.sadd(key, b64decode(each))
        if "string" in value:
            client.set(key, b64decode(value["string"]))
        for at, fields in value.get("stream", {}).items():
            client.xadd(key, _decoded(fields), id=at)
