"""A Redis database as JSON. Unlike a dump, it loads into any version of Redis."""

from base64 import b64decode, b64encode


def _encoded(fields):
    return {name.decode(): b64encode(value).decode() for name, value in fields.items()}


def _decoded(fields):
    return {name: b64decode(value) for name, value in fields.items()}


def read_contents(client):
    contents = {}
    for key in sorted(key.decode() for key in client.scan_iter()):
        match client.type(key):
            case b"hash":
                contents[key] = {"hash": _encoded(client.hgetall(key))}
            case b"stream":
                entries = client.xrange(key)
                contents[key] = {"stream": {at.decode(): _encoded(each) for at, each in entries}}
            case other:
                raise NotImplementedError(f"{key} is a {other.decode()}")
    return contents


def write_contents(client, contents):
    for key, value in contents.items():
        if "hash" in value:
            client.hset(key, mapping=_decoded(value["hash"]))
        for at, fields in value.get("stream", {}).items():
            client.xadd(key, _decoded(fields), id=at)
