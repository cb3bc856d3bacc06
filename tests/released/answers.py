"""Asks a service, and holds what it answers against what a release answered."""

import math

# Some fifty times the most that a score differs by between ONNX Runtime and PyTorch.
TOLERANCE = 2e-4
ANYTHING = "<anything>"  # stands for a value that may change, under a key that must stay


def ask(client, method, path, body):
    response = client.request(method, path, json=body)
    answer = response.json()
    if "error" in answer:
        answer["error"]["message"] = ANYTHING
    return {"status": response.status_code, "answer": answer}


def differences(old, new, where=""):
    """Yield each place where `new` departs from `old`. It may have more keys."""
    if old == ANYTHING:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        # An item's attributes are the user's data, so a further one is a change too.
        if where.endswith(".attributes") and new.keys() - old.keys():
            yield f"{where}: gained {sorted(new.keys() - old.keys())}"
        for key, value in old.items():
            if key in new:
                yield from differences(value, new[key], f"{where}.{key}")
            else:
                yield f"{where}.{key}: removed"
    elif isinstance(old, list) and isinstance(new, list | tuple):
        if len(old) != len(new):
            yield f"{where}: had {len(old)} members, has {len(new)}"
        for place, pair in enumerate(zip(old, new, strict=False)):
            yield from differences(*pair, f"{where}[{place}]")
    elif isinstance(old, float) and isinstance(new, int | float):
        if not math.isclose(old, new, rel_tol=0, abs_tol=TOLERANCE):
            yield f"{where}: was {old}, is {new}"
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield f"{where}: was {old!r}, is {new!r}"


def ask_in_process(recommender, path, body):
    """Return the Python API's answer in the shape of the service's."""
    method = recommender.similar if path == "/similar" else recommender.recommend
    answer = method(**body)
    fields = ("item_id", "score", "source", "attributes")
    return {
        "items": [{name: getattr(item, name) for name in fields} for item in answer.items],
        "model_version": answer.model_version,
        "unknown_items": answer.unknown_items,
        "fallback": answer.fallback,
    }


def replay_in_process(recommender, exchanges):
    for each in exchanges:
        answer = ask_in_process(recommender, each["path"], each["body"])
        yield from differences(each["answer"], answer, f"[{each['name']}] ")


def assert_none(problems):
    problems = list(problems)
    assert not problems, "\n".join([f"{len(problems)} differences:", *problems[:30]])
