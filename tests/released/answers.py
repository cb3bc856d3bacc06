"""Asks a service, and holds what it answers against what a release answered."""

import math

# Some fifty times the most that a score differs by between ONNX Runtime and PyTorch.
TOLERANCE = 2e-4
ANYTHING = "<anything>"  # stands for a value that may change, under a key that must stay
_DESCRIPTIONS = {"defaults", "metrics", "trained_on"}  # of `GET /model`; the manual shows no more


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


def promised(request, exchange):
    """Keep what the manual says of an answer. A list's order and scores are free to improve."""
    answer = exchange["answer"]
    if "results" in answer:
        pairs = zip(request["requests"], answer["results"], strict=True)
        return exchange | {"answer": [promised(body, {"answer": each}) for body, each in pairs]}
    if "fallback" not in answer:
        return exchange | {"answer": answer | dict.fromkeys(answer.keys() & _DESCRIPTIONS, True)}
    items = answer["items"]
    item_ids = {item["item_id"] for item in items}
    kept = {name: answer[name] for name in ("model_version", "unknown_items", "fallback")}
    kept["length"] = len(item_ids)
    kept["fields"] = {name: True for item in items for name in item}
    kept["ruled out"] = sorted(
        item_ids & {*request.get("exclude", ())} | item_ids - {*request.get("candidates", item_ids)}
    )
    if len(items) < request.get("k", 10) and "new_item_share" not in request:
        kept["all that are eligible"] = sorted(item_ids)
    return exchange | {"answer": kept}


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
        answers = each["answer"], ask_in_process(recommender, each["path"], each["body"])
        then, now = (promised(each["body"], {"answer": answer}) for answer in answers)
        yield from differences(then, now, f"[{each['name']}] ")


def assert_none(problems):
    problems = list(problems)
    assert not problems, "\n".join([f"{len(problems)} differences:", *problems[:30]])
