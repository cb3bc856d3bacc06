"""The logs that a release's fixtures are made from, apart from the product's own simulator."""

import csv
import random
from itertools import product

BRANDS = ("Alder", "Birch", "Cedar", "Dogwood", "Elm")
STYLES = ("Basic", "Plus", "Max")
DEPARTMENTS = {
    "Office": ("Printer", "Ink", "Paper"),
    "Photo": ("Camera", "Card", "Lens"),
    "Camping": ("Tent", "Stove", "Boots"),
}
MINUTE, DAY = 60, 86_400
# Longer ago than the widest gap bin, so an answer for the server's clock never changes.
FIRST_DAY = 1_640_995_200
NEVER_BOUGHT = "Limited"


def item_id(brand, style, kind):
    return f"{brand}-{style}-{kind}".lower()


def catalogue():
    rng, rows = random.Random(0), []
    for department, kinds in DEPARTMENTS.items():
        for kind in kinds:
            for brand, style in [*product(BRANDS, STYLES), (rng.choice(BRANDS), NEVER_BOUGHT)]:
                rows.append(
                    {
                        "item_id": item_id(brand, style, kind),
                        "title": f"{brand} {style} {kind}",
                        "brand": brand,
                        "categories": f"{department} > {kind}",
                        "price": rng.randrange(5, 200) + 0.5,
                        "in_stock": rng.random() < 0.8,
                    }
                )
    return rows


def purchases(users, repeats=0):
    """After a department's first product comes its second soon, or its third weeks later."""
    rng, rows = random.Random(repeats), []
    for user in range(users):
        favourite, time = rng.choice(BRANDS), FIRST_DAY + rng.randrange(120 * DAY)
        steps = []
        for first, soon, later in rng.sample(list(DEPARTMENTS.values()), rng.randint(2, 3)):
            steps += [(first, 4 * DAY), rng.choice([(soon, 20 * MINUTE), (later, 40 * DAY)])]
        bought = []
        for kind, gap in steps:
            brand = favourite if rng.random() < 0.8 else rng.choice(BRANDS)
            bought.append((item_id(brand, rng.choices(STYLES, (4, 2, 1))[0], kind), gap))
        for item, gap in bought + rng.choices(bought, k=repeats):
            time += round(gap * rng.uniform(0.6, 1.4))
            rows.append({"user_id": f"user-{user}", "item_id": item, "timestamp": time})
    return rows


def visits(users):
    """Those purchases as a shop logs them: views, a cart, an order of one or two lines, returns."""
    rng, rows = random.Random(1), []
    item_ids = [row["item_id"] for row in catalogue() if NEVER_BOUGHT not in row["title"]]
    for number, bought in enumerate(purchases(users, repeats=2)):
        user, item, time = bought.values()
        blank = {"user_id": user, "quantity": "", "value": "", "order_id": ""}
        steps = [(rng.choice(item_ids), "view", 200), (item, "view", 120), (item, "cart", 60)]
        rows += [
            blank | {"item_id": each, "timestamp": time - before, "event_type": event_type}
            for each, event_type, before in steps[rng.randrange(3) :]
        ]
        line = blank | {"timestamp": time, "event_type": "purchase", "order_id": f"order-{number}"}
        brand, _, kind = item.split("-")
        for each in [item, item_id(brand, "basic", "card")][: 1 + (kind == "camera")]:
            rows.append(line | {"item_id": each, "quantity": rng.randint(1, 3), "value": 19.5})
        if number % 25 == 0:
            returned = {"timestamp": time + DAY, "quantity": -1, "order_id": f"back-{number}"}
            rows.append(line | {"item_id": item, "value": -19.5} | returned)
    return rows


def write_csv(rows, path):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
