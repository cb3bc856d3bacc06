"""A simulated shop whose customers have habits that depend on time."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl

from tigon_models.timestamps import DAY, MINUTE

FIRST_DAY = int(datetime(2025, 1, 1, tzinfo=UTC).timestamp())
BRANDS = ("Alder", "Brightly", "Corvid", "Dunmore", "Elmwood", "Fennel")
STYLES = ("Classic", "Compact", "Pro", "Eco")
NEW_STYLE = "Limited Edition"  # in the catalogue, but never bought: cold from the start
LOYALTY = 0.85  # how often a customer stays with a brand
RESTOCKING = 0.4  # how often a customer comes back once more, for supplies bought before


@dataclass(frozen=True)
class Habit:
    """After `first`, a customer buys `soon` within the hour or `later` after about a month."""

    department: str
    first: str
    soon: str
    later: str


HABITS = (
    Habit("Office", "Printer", "Ink Cartridge", "Copy Paper"),
    Habit("Kitchen", "Espresso Machine", "Coffee Beans", "Descaler"),
    Habit("Outdoors", "Tent", "Sleeping Bag", "Hiking Boots"),
    Habit("Photography", "Camera", "Memory Card", "Zoom Lens"),
    Habit("Sport", "Running Shoes", "Sports Socks", "Fitness Watch"),
    Habit("Garden", "Lawn Mower", "Work Gloves", "Grass Seed"),
    Habit("Music", "Guitar", "Tuner", "Guitar Strings"),
    Habit("Pets", "Aquarium", "Water Filter", "Fish Food"),
)


def product_id(brand: str, style: str, product: str) -> str:
    return f"{brand} {style} {product}".lower().replace(" ", "-")


def simulate_shop(
    users: int = 3000, seed: int = 0, *, baskets: bool = False
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a log and its catalogue.

    With `baskets`, the log also has views, carts, repeats, quantities, values and order IDs.
    """
    rng = np.random.default_rng(seed)
    purchases, items = _simulate_events(users, rng), _simulate_items(rng)
    return _simulate_visits(purchases, items, rng) if baskets else purchases, items


def _simulate_items(rng: np.random.Generator) -> pl.DataFrame:
    rows = []
    for habit in HABITS:
        for product, price in ((habit.first, 180), (habit.soon, 15), (habit.later, 30)):
            models = [(brand, style) for brand in BRANDS for style in STYLES]
            for brand, style in [*models, (str(rng.choice(BRANDS)), NEW_STYLE)]:
                rows.append(
                    {
                        "item_id": product_id(brand, style, product),
                        "title": f"{brand} {style} {product}",
                        "brand": brand,
                        "categories": f"{habit.department} > {product}",
                        "price": round(price * rng.uniform(0.6, 1.6)) - 0.01,
                        "in_stock": bool(rng.random() < 0.9),
                    }
                )
    return pl.DataFrame(rows)


def _simulate_events(users: int, rng: np.random.Generator) -> pl.DataFrame:
    rows = []
    for user in range(users):
        favourite = rng.integers(len(BRANDS))
        time = FIRST_DAY + int(rng.integers(120 * DAY))
        for number in rng.permutation(len(HABITS))[: rng.integers(2, 5)]:
            habit = HABITS[number]
            purchases = [(habit.first, rng.integers(2 * DAY, 6 * DAY))]
            wants_soon = rng.random() < 0.5
            if wants_soon:
                purchases.append((habit.soon, rng.integers(MINUTE, 50 * MINUTE)))
            if not wants_soon or rng.random() < 0.4:
                purchases.append((habit.later, rng.integers(30 * DAY, 50 * DAY)))
            for product, gap in purchases:
                time += int(gap)
                brand = BRANDS[favourite if rng.random() < LOYALTY else rng.integers(len(BRANDS))]
                style = STYLES[rng.choice(len(STYLES), p=[0.4, 0.3, 0.2, 0.1])]
                rows.append((f"customer-{user}", product_id(brand, style, product), time))
    return pl.DataFrame(rows, schema=["user_id", "item_id", "timestamp"], orient="row")


def _simulate_visits(
    purchases: pl.DataFrame, items: pl.DataFrame, rng: np.random.Generator
) -> pl.DataFrame:
    """Make an order of each purchase, and put views and carts before some of them."""
    prices = dict(items.select("item_id", "price").iter_rows())
    products = dict(items.select("item_id", pl.col("categories").str.split(" > ").list[1]).rows())
    habits = {product: h for h in HABITS for product in (h.first, h.soon, h.later)}
    rows: list[tuple[str, str, int, str, int | None, float | None, str | None]] = []

    def visit(user: str, basket: list[str], time: int) -> None:
        # Purchases stay the commonest type, which is what a request's untyped events are.
        for event_type in ("view", "cart")[: rng.choice(3, p=[0.6, 0.15, 0.25])]:
            rows.append((user, basket[0], time, event_type, None, None, None))
            time += int(rng.integers(5, 25))
        order_id = f"order-{len(rows)}"
        for item in basket:
            lasts = products[item] == habits[products[item]].first
            quantity = 1 if lasts else int(rng.geometric(0.6))
            value = round(quantity * prices[item], 2)
            rows.append((user, item, time, "purchase", quantity, value, order_id))

    for (user,), own in purchases.group_by("user_id", maintain_order=True):
        bought: dict[str, str] = {}  # by product
        for _, item, time in own.iter_rows():
            habit = habits[product := products[item]]
            again = product == habit.later and habit.soon in bought
            visit(user, [item, bought[habit.soon]] if again else [item], time)
            bought[product] = item
        supplies = [item for product, item in bought.items() if product != habits[product].first]
        while rng.random() < RESTOCKING:
            time += int(rng.integers(20 * DAY, 30 * DAY))
            visit(user, rng.permutation(supplies)[: rng.integers(1, 4)].tolist(), time)
    columns = [*purchases.columns, "event_type", "quantity", "value", "order_id"]
    return pl.DataFrame(rows, schema=columns, orient="row", infer_schema_length=None)
