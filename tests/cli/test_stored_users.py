"""Events and user IDs in Python and in `tigon recommend`."""

import polars as pl
import pytest

import tigon
from tests.support.processes import wait_until
from tests.support.shop import INK, LATER, PRINTER, event

TENT = "corvid-eco-tent"


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "store.sqlite")


def listed(answer):
    return [item.item_id for item in answer.items]


def test_a_recommender_records_ranks_merges_and_erases(shop_model, store):
    with tigon.Recommender.load(shop_model, store=store) as recommender:
        frame = pl.DataFrame([event("cookie", TENT, -9000, page="home"), event("cookie")])
        assert recommender.record(frame).recorded == 2
        assert recommender.record([event("cookie"), event(None, INK)]).duplicates == 1
        assert recommender.merge_user(7, "cookie") == 2
        history = recommender.user_events("7")
        assert [each["item_id"] for each in history] == [TENT, PRINTER]
        expected = recommender.recommend(history, now=LATER + 600)
        assert recommender.recommend(user_id=7, now=LATER + 600) == expected
        assert recommender.recommend(history[1:], user_id=7, now=LATER + 600) == expected
        assert recommender.erase_user(7) == 2
        assert recommender.recommend(user_id=7).fallback
        with pytest.raises(tigon.TigonError, match="history: required"):
            recommender.recommend()
        with pytest.raises(tigon.TigonError, match=r"events\[0\].timestamp: required"):
            recommender.record([{"item_id": INK}])


def test_its_counts_follow_what_others_record(shop_model, store):
    with (
        tigon.Recommender.load(shop_model, store=store) as reader,
        tigon.Recommender.load(shop_model, store=store) as writer,
    ):
        assert listed(reader.recommend([], k=1)) != [TENT]
        writer.record(event(f"fan-{number}", TENT) for number in range(300))
        wait_until(lambda: listed(reader.recommend([], k=1)) == [TENT])


def test_the_command_lists_for_stored_users_and_joins_a_log(run_tigon, shop_model, store, tmp_path):
    def lists(*arguments):
        out, options = tmp_path / "lists.csv", ("--store", store, "--now", LATER + 600)
        ran = run_tigon("recommend", shop_model, *arguments, "--out", out, *options)
        assert ran.status == 0, ran.err
        return dict(pl.read_csv(out).group_by("user_id").agg("item_id").iter_rows())

    with tigon.Recommender.load(shop_model, store=store) as recommender:
        assert "no users" in run_tigon("recommend", shop_model, "--out=a.csv", "--store", store).err
        recommender.record([event("ann"), event("bo", TENT), event(None, INK)])
        ann, bo, joined = (
            listed(recommender.recommend(history, user_id=user_id, now=LATER + 600))
            for user_id, history in (("ann", []), ("bo", []), ("ann", [(TENT, LATER - 99)]))
        )
    assert lists() == {"ann": ann, "bo": bo}
    assert lists("--user", "bo") == {"bo": bo}
    pl.DataFrame([event("ann", TENT, -99)]).write_csv(tmp_path / "log.csv")
    assert lists(tmp_path / "log.csv") == {"ann": joined}
