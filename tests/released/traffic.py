"""A day of a shop, which fills a store with all that it can hold, and what is then read from it."""

import random

from tests.released.scenario import BOUGHT, EDITS, HIDDEN
from tests.released.simulation import DAY, FIRST_DAY

START = FIRST_DAY + 1000 * DAY  # after the model's log
USERS = [*(f"user-{number}" for number in range(24)), "é/墨 1"]
COOKIE, ERASED = "cookie-17", "user-3"


def send(client):
    def post(path, **body):
        return client.post(path, json=body).raise_for_status().json()

    rng = random.Random(0)
    for method, path, body in EDITS:
        client.request(method, path, json=body).raise_for_status()
    for number, user in enumerate([*USERS, COOKIE]):
        now = START + 600 * number
        own = {"user_id": user, "timestamp": now}
        post("/events", events=[own | {"item_id": rng.choice(BOUGHT), "event_type": "View"}])
        served = post("/recommend", user_id=user, now=now, placement=("home", "cart")[number % 2])
        first, second = (item["item_id"] for item in served["items"][:2])
        quoting = own | {"item_id": first, "recommendation_id": served["recommendation_id"]}
        events = [quoting | {"timestamp": now + 10, "event_type": "click"}]
        if number % 3 == 0:
            line = {"timestamp": now + 90, "event_type": "purchase", "order_id": f"A{number}"}
            line |= {"quantity": 2, "value": 39.5 + number}
            events += [quoting | line, own | line | {"item_id": second}]
        if number % 12 == 0:
            back = {"timestamp": now + 300, "quantity": -1, "value": -10, "order_id": f"R{number}"}
            events.append(quoting | back)
        post("/events", events=events)
    guest = {"timestamp": START + DAY}
    others = [
        guest | {"item_id": BOUGHT[0]},
        *(guest | {"item_id": each, "order_id": "G1", "value": 5} for each in BOUGHT[1:3]),
        guest | {"item_id": "not-registered", "user_id": USERS[0]},
        guest | {"item_id": HIDDEN, "user_id": USERS[0], "event_type": "unheard of"},
    ]
    post("/events", events=others)
    post(f"/users/{USERS[1]}/merge", **{"from": COOKIE})
    client.delete(f"/users/{ERASED}").raise_for_status()


def read(client):
    def get(path):
        return client.get(path).raise_for_status().json()

    return {
        "users": {user: get(f"/users/{user.replace('/', '%2F')}")["events"] for user in USERS},
        "results": get("/results"),
        "experiment": get("/experiment"),
        "counted_events": get("/readyz")["counted_events"],
    }


def tallied(report):
    """What an experiment's report says of the stored counts. Its statistics are free to improve."""
    return {name: report[name] for name in ("experiment", "arms")}
