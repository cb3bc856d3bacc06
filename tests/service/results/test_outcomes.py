"""Arms are compared on all that their users did since their first request."""

import csv
import io
import time
from itertools import count

import pytest

import tigon
from tests.support.processes import wait_until
from tests.support.shop import INK, PRINTER, add_version
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.experiment import read_experiment
from tigon_models.timestamps import DAY

START = int(time.time()) - 10 * DAY
NOTHING = {"buyers": 0, "orders": 0, "value": 0, "clicks": 0, "returns": 0}


@pytest.fixture
def store(request, tmp_path):
    kind = getattr(request, "param", "sqlite")
    return str(tmp_path / "store") if kind == "sqlite" else request.getfixturevalue(f"{kind}_url")


every_store = pytest.mark.parametrize("store", ["sqlite", "redis", "cluster"], indirect=True)


@pytest.fixture
def site(model_dir, store):
    """With a holdout on the placement `home`."""
    with tigon.Recommender.load(model_dir, store=store, follow=False) as loaded:
        loaded.start_experiment(holdout=True, placement="home", share=0.5)
        yield loaded


@pytest.fixture
def new_user(site, model_dir):
    """Return an ID whose hash falls into an arm."""
    names = (f"user-{number}" for number in count())
    return lambda arm: next(it for it in names if read_experiment(model_dir).in_variant(it) == arm)


def ask(site, user_id, seconds=0, placement="home"):
    return site.recommend(user_id=user_id, placement=placement, now=START + seconds)


def did(user_id, seconds, event_type, item_id=INK, **fields):
    return dict(
        user_id=user_id, item_id=item_id, timestamp=START + seconds, event_type=event_type, **fields
    )


def arms(site):
    return [(arm["users"], arm["outcomes"]) for arm in site.experiment_report()["arms"]]


@every_store
def test_orders_and_value_count_once_and_net_of_returns(site, new_user):
    ann, bob, outsider = new_user(0), new_user(1), new_user(1)
    site.record([did(ann, -60, "purchase", "old", value=500), did(ann, 0, "view")])
    assert ask(site, ann).items
    assert (ask(site, bob).items, ask(site, bob).holdout) == ([], True)
    assert ask(site, outsider, placement="cart").items
    lines = [did(ann, 5, "purchase", item, value=10, quantity=2, order_id="A") for item in "abc"]
    events = [
        did(ann, 0, "view", PRINTER),  # in the second of the request, but after it
        *lines,
        did(ann, 6, "refund", "old"),  # its purchase is from before
        did(ann, 7, "refund", "a", quantity=1),
        did(bob, 5, "purchase", value=8),
        did(outsider, 5, "purchase", value=99),
    ]
    for call in (events[:2], events, events):  # the first comes before anyone is enrolled
        site.record(call)
        site.experiment_report()
    bought = {"buyers": 1, "orders": 1}
    assert arms(site) == [
        (1, bought | {"value": 25, "clicks": 1, "returns": 1}),
        (1, NOTHING | bought | {"value": 8}),
    ]
    (participant,) = site.feed.store.participants.get([ann])
    assert (participant.earlier.value, participant.earlier.clicks) == (500, 1)

    site.stop_experiment()
    after = int(time.time()) - START + 5
    site.record([did(bob, after, "refund"), did(ann, after, "purchase", value=70)])
    site.take_back(ann, PRINTER)
    assert arms(site) == [
        (1, bought | {"value": 25, "clicks": 0, "returns": 1}),
        (1, NOTHING | {"returns": 1}),
    ]
    assert [row["lists"] for row in site.results()["placements"]] == [1, 1]  # none of the holdout's


@every_store
def test_a_user_keeps_their_arm_through_a_login(site, new_user):
    cookie, account, later_cookie = new_user(1), new_user(0), new_user(0)
    site.record([did(account, -DAY, "purchase", value=500)])
    assert ask(site, cookie).holdout
    site.record([did(cookie, 1, "view")])
    site.merge_user(account, cookie)
    assert ask(site, account, 2).holdout
    assert not ask(site, later_cookie, 3).holdout
    site.record([did(later_cookie, 4, "purchase", value=30)])
    site.merge_user(account, later_cookie)
    assert ask(site, later_cookie, 5).holdout
    own = {"buyers": 1, "orders": 1, "value": 30, "clicks": 1, "returns": 0}
    assert arms(site) == [(0, NOTHING), (1, own)]
    # Only users who log in reveal their past, and a list may be why they do.
    assert site.feed.store.participants.get([account])[0].earlier.value == 0
    site.erase_user(cookie)
    assert arms(site) == [(0, NOTHING)] * 2


def test_a_following_process_adds_up_events_without_a_report(site, model_dir, store):
    with tigon.Recommender.load(model_dir, store=store) as worker:
        ask(worker, "ann")
        site.record([did("ann", 1, "purchase", value=9)])  # as another process
        participants = site.feed.store.participants
        wait_until(lambda: any(it.outcome.value == 9 for _, it in participants.scan()))


def test_a_report_says_when_it_is_behind(site, monkeypatch):
    monkeypatch.setattr("tigon_service.results.report.SETTLING_SECONDS", 0)
    monkeypatch.setattr("tigon_service.results.outcomes.AT_ONCE", 1)
    for user_id in ("ann", "bob"):
        ask(site, user_id)
        site.record([did(user_id, 1, "view")])
    report = site.experiment_report()
    assert sum(arm["outcomes"]["clicks"] for arm in report["arms"]) == 1
    assert "not in these figures yet" in report["warnings"][0]
    assert sum(outcomes["clicks"] for _, outcomes in arms(site)) == 2
    assert not site.experiment_report()["warnings"]


def test_a_login_at_another_worker_is_followed_too(site, new_user):
    cookie, account = new_user(1), new_user(0)
    ask(site, cookie)
    site.feed.store.merge(account, cookie)  # while the first request waits in this process
    site.record([did(account, 1, "view")])
    assert arms(site) == [(0, NOTHING), (1, NOTHING | {"clicks": 1})]
    assert ask(site, account).holdout


def test_guests_previews_and_the_dashboard_enter_nothing(site, new_user):
    site.stop_experiment()
    site.start_experiment(holdout=True, share=0.5)
    ann = new_user(0)
    ask(site, ann)
    assert ask(site, new_user(1), placement="tigon-dashboard").holdout
    assert site.recommend(user_id=new_user(1), shown=False).holdout
    assert not any(ask(site, name).holdout for name in ("null", "undefined", "anonymous"))
    quoted = ask(site, ann, placement="tigon-dashboard").recommendation_id
    site.record([did(ann, 1, name, recommendation_id=quoted) for name in ("view", "purchase")])
    assert arms(site) == [(1, NOTHING), (0, NOTHING)]


@every_store
def test_a_backup_keeps_the_experiment(site, new_user, model_dir, store, tmp_path, run_tigon):
    users = [new_user(arm) for arm in (0, 0, 1)]
    for user_id in users:
        quoted = ask(site, user_id).recommendation_id
        site.record([did(user_id, 1, "purchase", value=12.5, recommendation_id=quoted)])
    before, backup, restored = site.experiment_report(), tmp_path / "backup.jsonl", tmp_path / "new"
    assert run_tigon("items", "export", model_dir, "--out", backup, "--store", store).status == 0
    for _ in range(2):
        assert run_tigon("items", "import", model_dir, backup, "--store", restored).status == 0
    with tigon.Recommender.load(model_dir, store=str(restored), follow=False) as other:
        assert other.experiment_report() == before
        other.erase_user(users[2])
        assert run_tigon("items", "import", model_dir, backup, "--store", restored).status == 0
        assert arms(other) == [arms(site)[0], (0, NOTHING)]


def test_a_holdout_outlasts_a_new_version_and_cannot_be_promoted(site, model_dir, run_tigon):
    assert "ends" not in run_tigon("models", "activate", model_dir, add_version(model_dir)).out
    assert "can't be promoted" in run_tigon("experiment", "stop", model_dir, "--promote").err
    assert read_experiment(model_dir).kind == "holdout"


def test_bestsellers_are_the_same_for_all_but_keep_a_users_exclusions(site, new_user):
    def listed(answer):
        return [item.item_id for item in answer.items]

    site.stop_experiment()
    site.start_experiment(popular=True, share=0.5)
    ann, bob, control = new_user(1), new_user(1), new_user(0)
    site.record([did(ann, -9, "view", PRINTER), did(control, -9, "view", PRINTER)])
    asked = {"now": START, "exclude": [PRINTER]}
    first, *rest = best = listed(site.recommend([], k=11, **asked))
    assert listed(site.recommend(user_id=ann, **asked)) == best[:10]
    assert listed(site.recommend(user_id=control, **asked)) != best[:10]
    assert listed(site.similar(first, user_id=ann, **asked)) == rest
    assert listed(site.together([first], user_id=ann, **asked)) == rest
    site.record([did(bob, -9, "dislike", first)])
    assert listed(site.recommend(user_id=bob, **asked)) == rest


@pytest.mark.parametrize("placement", ["home", None])
def test_rules_on_test_replace_the_stored_ones_until_they_are_promoted(
    site, new_user, model_dir, store, tmp_path, run_tigon, placement
):
    def sizes(where="home"):
        return [len(ask(site, each, placement=where).items) for each in users]

    site.stop_experiment()
    campaign = {"name": "always", "rules": {"pin": [{"item_id": INK, "position": 1}]}}
    site.placements.save(name := placement or "all", {"rules": {"k": 5}, "campaigns": [campaign]})
    command = ["experiment", "start", model_dir, "--store", store, "--share", 0.5, "--rules"]
    command += [file := tmp_path / "rules.json", *(["--placement", placement] if placement else [])]
    for text, cause in (('{"k": 0}', "rules.k"), ('{"user_id": "u"}', "user_id"), ("[", "JSON")):
        file.write_text(text)
        assert cause in run_tigon(*command).err
    assert read_experiment(model_dir) is None
    file.write_text('{"k": 3, "max_per": {"brnad": 3}}', encoding="utf-8-sig")
    assert "brnad" in run_tigon(*command).err
    site._experiment.read_again()
    users = [new_user(0), new_user(1)]
    assert (sizes(), sizes("cart")) == ([5, 3], [10, 10] if placement else [5, 3])
    assert ask(site, users[1]).items[0].item_id == INK
    assert [count for count, _ in arms(site)] == [1, 1]
    assert run_tigon("experiment", "stop", model_dir, "--promote", "--store", store).status == 0
    saved = site.placements.revisions(name)[0]
    assert (saved["revision"], saved["rules"]["k"], len(saved["campaigns"])) == (2, 3, 1)
    assert site.experiment_report()["experiment"]["promoted"]


def test_results_come_by_day_and_as_a_csv_whose_names_stay_text(site, model_dir, store, run_tigon):
    names = ['=HYPERLINK("x")', "a,b", "首页"]
    for name in names:
        quoted = site.together([PRINTER], placement=name).recommendation_id
    site.record([did("ann", 0, "refund", value=3, recommendation_id=quoted)])
    days = site.results(3)["by_day"]
    assert (len(days), sum(day["lists"] for day in days), days[0]["lists"]) == (3, 3, 0)
    assert [row["placement"] for row in site.results(placement="a,b")["placements"]] == ["a,b"]
    text = site.results_csv()
    rows = list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))
    assert [row["placement"] for row in rows] == [f"'{names[0]}", *names[1:]]
    assert (rows[-1]["value"], rows[-1]["model_version"]) == (
        "-3.0",
        ModelDirectory(model_dir).current(),
    )
    printed = run_tigon("results", model_dir, "--store", store, "--csv").out
    assert printed.splitlines() == text.splitlines()
