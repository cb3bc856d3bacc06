"""`tigon audience`."""

import polars as pl
import pytest

import tigon
from tests.support.shop import event


def test_it_finds_those_like_the_buyers_but_no_buyer(model_dir, tmp_path, run_tigon):
    with tigon.Recommender.load(model_dir, follow=False) as recommender:
        item, companion, other = recommender.ranker.catalogue.listed_ids()[::20][:3]

        def bought(user_id, *item_ids):
            return [event(user_id, each, event_type="purchase") for each in item_ids]

        both = [each for n in range(5) for each in bought(f"buyer{n}", companion, item)]
        likely = ("007", "=1+1", "erased", "disliked", "returned", "cookie")
        recommender.record(both + [each for id_ in likely for each in bought(id_, companion)])
        recommender.record([*bought("unlikely", other), *bought(None, companion)])
        recommender.record([*bought("returned", item), event("returned", item, 9, quantity=-1)])
        recommender.record([event("disliked", item, event_type="dislike")])
        recommender.merge_user("buyer0", "cookie")
        recommender.erase_user("erased")
        ranked = [each.user_id for each in recommender.audience(item)]
        assert sorted(ranked[:2]) == ["007", "=1+1"] and ranked[2:] == ["unlikely"]
        with pytest.raises(tigon.TigonError, match="no such item"):
            recommender.audience("absent")

    assert run_tigon("audience", model_dir, item, "--out", tmp_path / "a.xlsx").status == 0
    assert pl.read_excel(tmp_path / "a.xlsx")["user_id"].to_list() == ranked
    assert "would run as a formula" in run_tigon("audience", model_dir, item).err
    lines = run_tigon("audience", model_dir, companion).out.splitlines()
    assert [line.rpartition(",")[0] for line in lines] == ["user_id,rank", "unlikely,1"]
