"""The requests that are recorded for each model: reads, then edits, then the reads again."""

from tests.released.simulation import BRANDS, DAY, FIRST_DAY, MINUTE, NEVER_BOUGHT, catalogue

MODES = (None, "hybrid", "liger", "generative", "dense")
ITEM_IDS = [row["item_id"] for row in catalogue()]
COLD = [each for each in ITEM_IDS if NEVER_BOUGHT.lower() in each]
BOUGHT = [each for each in ITEM_IDS if each not in COLD]
HIDDEN, DELETED, PATCHED, REPLACED, REVIVED = (
    f"{brand.lower()}-basic-{kind}"
    for brand, kind in zip(BRANDS, ("ink", "card", "stove", "paper", "lens"), strict=True)
)
NEW_ITEMS = [
    {
        "item_id": f"new-{number}",
        "title": f"{BRANDS[number % 5]} Deluxe {kind}",
        "brand": BRANDS[number % 5],
        "categories": f"Fresh > {kind}",
        "price": 10.5 + 9 * number,
        "in_stock": number % 4 > 0,
    }
    for number, kind in enumerate(("Ink", "Paper", "Card", "Lens", "Stove", "Boots") * 3)
]
ODD_ITEM = {"item_id": "é/墨 1", "title": "Café Ink", "tags": ["a", "b"], "size": {"ml": 5}}
EDITED = [HIDDEN, DELETED, PATCHED, REPLACED, REVIVED, *COLD[:3], *(f"new-{n}" for n in range(6))]

EDITS = [
    ("POST", "/items", {"items": [*NEW_ITEMS, ODD_ITEM, {"item_id": 42, "price": 1}]}),
    ("POST", "/items", {"items": [{"item_id": REPLACED, "title": "Oak Paper", "price": 2}]}),
    ("PATCH", f"/items/{HIDDEN}", {"hidden": True}),
    ("PATCH", f"/items/{PATCHED}", {"price": 3.5, "sale": True, "in_stock": None}),
    ("PATCH", f"/items/{COLD[0]}", {"title": "Elm Rare Tent"}),
    ("PATCH", "/items", {"items": [{"item_id": i, "hidden": True} for i in ("new-0", COLD[1])]}),
    ("PATCH", "/items/new-1", {"title": "Birch Recycled Paper", "sale": True}),
    *(("DELETE", f"/items/{each}", None) for each in (DELETED, REVIVED, COLD[2], "new-2")),
    ("POST", "/items", {"items": [{"item_id": REVIVED, "title": "Elm Basic Lens II"}]}),
]
LOOK_UPS = [
    *(("GET", f"/items/{each}", None) for each in (*EDITED, "42", "%C3%A9%2F%E5%A2%A8%201")),
    ("GET", "/items?q=deluxe+ink&limit=20", None),
]
REFUSALS = [
    ("POST", "/recommend", {"history": [], "k": 0}),
    ("POST", "/recommend", {"history": [], "new_item_share": {"min": 0.6, "max": 0.2}}),
    ("POST", "/recommend", {"history": [], "filter": {"price": {"near": 3}}}),
    ("POST", "/recommend", {"history": [{"item_id": HIDDEN, "timestamp": 9 * DAY}], "now": DAY}),
    ("POST", "/similar", {"item_id": "missing"}),
    ("PATCH", "/items/missing", {"price": 1}),
    ("GET", "/recommend", None),
    ("GET", "/missing", None),
]


def selections(rng):
    """The fields that `/recommend` and `/similar` share."""
    some = [*rng.sample(BOUGHT, 25), *COLD[2:6], "new-3", HIDDEN, DELETED, "missing"]
    return {
        "plain": {},
        "one": {"k": 1},
        "past the beam": {"k": 40},
        "everything": {"k": 1000},
        "exclude": {"exclude": [*rng.sample(BOUGHT, 70), COLD[4], "new-4", "missing"]},
        "exclude nearly all": {"exclude": rng.sample(BOUGHT, len(BOUGHT) - 4)},
        "candidates": {"candidates": some},
        "few candidates": {"candidates": some[-9:]},
        "no candidates": {"candidates": []},
        "filter": {"filter": {"in_stock": True, "brand": {"not": ["Elm"]}}},
        "narrow filter": {"filter": {"brand": ["Birch", "Cedar"], "price": {"gt": 20, "lte": 110}}},
        "filter short of k": {"filter": {"categories": "Tent", "price": {"lt": 90}}},
        "filter on a patch": {"filter": {"sale": True}},
        "cold only": {"filter": {"categories": "Fresh"}, "k": 5},
        "at least new": {"new_item_share": {"min": 0.4}},
        "at most new": {"new_item_share": {"max": 0.1}, "k": 20},
        "no new": {"new_item_share": {"max": 0}},
        "new past the bound": {"new_item_share": {"max": 0.2}, "candidates": some[-10:]},
        "diversity": {"diversity": 0.4},
        "full diversity": {"diversity": 1, "k": 5},
        "attributes": {"include_attributes": True, "k": 3},
        "together": {
            "k": 12,
            "diversity": 0.3,
            "new_item_share": {"min": 0.2, "max": 0.3},
            "filter": {"price": {"gte": 30}},
            "exclude": some[:10],
        },
    }


def history(rng, item_ids):
    time, events = FIRST_DAY + rng.randrange(30 * DAY, 150 * DAY), []
    for item_id in item_ids:
        time += rng.choice((0, 20 * MINUTE, 4 * DAY, 40 * DAY))
        events.append({"item_id": item_id, "timestamp": time})
    return events


def recommendations(rng):
    """Bodies of `/recommend` without a mode, by name."""

    def after(item_ids, wait=None, **fields):
        events = history(rng, item_ids)
        wait = wait or rng.choice((None, 20 * MINUTE, 40 * DAY))
        now = "unknown" if wait is None else events[-1]["timestamp"] + wait
        return {"history": events, "now": now} | fields

    def usual(**fields):
        return after(rng.sample(BOUGHT, rng.randint(1, 6)), **fields)

    staples = rng.sample(BOUGHT, 5)
    return {name: usual(**fields) for name, fields in selections(rng).items()} | {
        "now unknown": usual(now="unknown"),
        "now soon": usual(wait=20 * MINUTE),
        "now late": usual(wait=40 * DAY),
        "now as text": usual(now="2024-01-01T09:30:00+01:00"),
        "now by the clock": {"history": history(rng, staples)},
        "beam of one": usual(beam=1),
        "narrow beam": usual(beam=4, filter={"in_stock": True}),
        "wide beam": usual(beam=60, k=30),
        "beam past the catalogue": usual(beam=1000),
        "seen kept": after(staples * 2, exclude_seen=False),
        "seen removed": after(staples * 2, exclude_seen=True),
        "long history": after(staples * 3 + rng.sample(BOUGHT, 12), k=20),
        "shuffled history": {"history": history(rng, staples)[::-1], "now": "unknown"},
        "cold history": after(rng.sample(COLD[3:], 2)),
        "edited history": after([staples[0], *rng.sample(EDITED, len(EDITED))]),
        "registered last": after([staples[0], "new-5"]),
        "some unknown": after(["missing", *staples[:2], "missing", "absent"]),
        "all unknown": after(["missing", "absent"]),
    }


def fallbacks(rng):
    return {name: {"history": []} | fields for name, fields in selections(rng).items()}


def similarities(rng):
    anchors = {
        "cold": rng.choice(COLD[3:]),
        "hidden": HIDDEN,
        "deleted": DELETED,
        "registered": rng.choice(NEW_ITEMS[3:])["item_id"],
    }
    return {
        name: {"item_id": rng.choice(BOUGHT)} | fields for name, fields in selections(rng).items()
    } | {
        f"{name} item": {"item_id": each, "k": rng.randint(3, 9)} for name, each in anchors.items()
    }


def rankings(rng):
    """Return (path, body) by name. Each call draws other histories under the same names."""
    requests = {f"empty, {name}": ("/recommend", body) for name, body in fallbacks(rng).items()}
    requests |= {f"similar, {name}": ("/similar", body) for name, body in similarities(rng).items()}
    for mode in MODES:
        for name, body in recommendations(rng).items():
            chosen = {"mode": mode} if mode else {}
            requests[f"{mode or 'default mode'}, {name}"] = "/recommend", body | chosen
    return requests
