"""The README's integration and the guide to going live, run as they are written."""

import json
import os
import re
import secrets
import shlex
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.support.planted import TINY
from tests.support.processes import Service, wait_until
from tests.support.shop import ok, writable_copy
from tigon_offline.data.simulation import simulate_shop

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
ADDRESS = "localhost:8000"


def test_the_readmes_integration_earns_in_the_results(shop_model, tmp_path, capsys):
    section = (ROOT / "README.md").read_text().split("integration of a shop")[1]
    code = section.split("```")[1].removeprefix("python")
    with Service(writable_copy(shop_model, tmp_path / "model")) as service:
        exec(code.replace(f'"http://{ADDRESS}"', f'"{service.url}", trust_env=False'), names := {})
        with closing(names["tigon"]) as client:
            view, purchase = ok(client.get("/users/ann"))["events"]
            (row,) = wait_until(lambda: ok(client.get("/results"))["results"])
    assert (view["event_type"], purchase["order_id"], purchase["value"]) == ("view", "A17", 38)
    assert (row["placement"], row["lists"]) == ("home", 1)
    assert capsys.readouterr().out.count("item_id") == 5


def guide_commands():
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/going-live.md").read_text(), re.DOTALL)
    return re.split(r"\n(?=\S)", "".join(blocks).strip())


def test_the_guide_leads_from_an_export_to_a_holdout(tmp_path, monkeypatch, run_tigon):
    monkeypatch.chdir(tmp_path)
    events, items = simulate_shop(users=150, baskets=True)
    events.write_csv("events.csv")
    items.write_csv("items.csv")
    tiny = [f"--set={name}={value}" for name, value in (TINY | {"training.steps": 20}).items()]
    lists, printed = [], {}
    with ExitStack() as running:
        for command in guide_commands():
            match shlex.split(command):
                case ["export", *_]:
                    names = re.findall(r"(\w+)=", command)
                    keys = {name: secrets.token_hex(24) for name in names}
                case ["tigon", "serve", model]:
                    settings = {name.removeprefix("TIGON_"): key for name, key in keys.items()}
                    service = running.enter_context(Service(model, store="", **settings))
                    service.client.headers["Authorization"] = f"Bearer {keys['TIGON_API_KEY']}"
                case ["tigon", name, *rest]:
                    if rest[0] == "report":
                        wait_until(lambda client=service.client: enrolled(client))
                    done = run_tigon(name, *rest, *tiny * (name == "train"))
                    assert done.status == 0, done.err
                    printed[name] = done.out
                case _:
                    answer = curl(command.replace(ADDRESS, service.url), keys)
                    assert not answer.get("error") and not answer.get("warnings"), answer
                    lists += [answer] * ("fallback" in answer)
        customer = {"user_id": events["user_id"][0], "shown": False}
        assert not ok(service.client.post("/recommend", json=customer))["fallback"]
    home = [item["item_id"] for item in lists[0]["items"]]
    assert len(home) == 8 and "alder-pro-printer" not in home and not lists[0]["fallback"]
    assert "holdout" in printed["experiment"].lower() and "home" in printed["results"]
    assert "A17" in Path("backup.jsonl").read_text()


def curl(command, keys):
    environment = os.environ | keys | {"no_proxy": "*"}
    done = subprocess.run(["bash", "-c", command], env=environment, capture_output=True, check=True)
    return json.loads(done.stdout)


def enrolled(client):
    """A worker sees a new experiment within a second, so a page may have to ask again."""
    ok(client.post("/recommend", json={"user_id": "ann", "placement": "home"}))
    return sum(arm["users"] for arm in ok(client.get("/experiment"))["arms"])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
