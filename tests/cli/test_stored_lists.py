"""The shown lists that a run takes from a store, and from files beside it."""

import polars as pl

import tigon
from tests.support.planted import START
from tigon.store_dataset import read_store_dataset
from tigon_models.timestamps import DAY
from tigon_offline.config.input import InputOptions
from tigon_offline.data.shown import ShownLog

NOW, ITEMS = START + 200 * DAY, ["alder-ink", "alder-bag", "alder-lens"]


def test_lists_meet_their_clicks_under_pseudonyms_and_lack_erased_users(story_model, tmp_path):
    store = tmp_path / "store.db"
    with tigon.Recommender.load(story_model(), store=str(store), follow=False) as recommender:
        shared = {"timestamp": NOW, "context": {"country": "DE"}}
        recommender.record_shown(
            [{"user_id": user_id, "item_ids": ITEMS, **shared} for user_id in ("al", "bo", "gone")]
        )
        clicks = ("bo", "alder-bag"), ("cy", "alder-lens"), ("gone", "alder-ink")
        recommender.record([{"user_id": u, "item_id": item, **shared} for u, item in clicks])
        recommender.erase_user("gone")
    file = pl.DataFrame({"user_id": ["bo", "cy", "gone"], "timestamp": NOW, "shown": [ITEMS] * 3})
    options = {"model_dir": story_model(), "store": store, "shown": file}
    dataset, _, _ = read_store_dataset(None, None, InputOptions(), **options)
    assert ShownLog(dataset.shown, dataset).first_clicks == {1: ["alder-bag"], 2: ["alder-lens"]}
    assert dataset.shown["user_id"].str.starts_with("pseudonym").to_list() == [True] * 3
    assert dataset.log.context_of(0) == {"country": "DE"}
