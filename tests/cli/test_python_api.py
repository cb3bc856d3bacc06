"""`tigon.train` and `tigon.Recommender`, with the kinds of data that Python users have."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tigon
from tests.support.planted import (
    FEW_STEPS,
    LATE,
    SOON,
    START,
    copy_model,
    described,
    listed,
    query_after,
    train_tiny,
)
from tigon_models.bundle.directory import ModelDirectory

IDS, TIMES = ["alder-printer", "alder-cable"], [START, START + SOON]
MOMENTS = [datetime.fromtimestamp(time, UTC) for time in TIMES]
HISTORIES = {
    "pairs": list(zip(IDS, TIMES, strict=True)),
    "mappings": [{"item_id": i, "timestamp": t} for i, t in zip(IDS, MOMENTS, strict=True)],
    "text": [(i, t.isoformat()) for i, t in zip(IDS, MOMENTS, strict=True)],
    "numpy": list(zip(np.array(IDS), np.array(TIMES), strict=True)),
    "datetime64": list(zip(IDS, np.array(TIMES, "M8[s]").astype("M8[ns]"), strict=True)),
    "polars": pl.DataFrame({"user_id": "u", "item_id": IDS, "timestamp": MOMENTS}),
    "pandas": pd.DataFrame({"item_id": IDS, "timestamp": pd.to_datetime(TIMES, unit="s")}, [7, 3]),
}


@pytest.fixture(scope="module")
def recommender(story_model):
    return tigon.Recommender.load(story_model())


def test_pandas_and_polars_frames_train_the_same_model(stories, tmp_path):
    events = stories.events.with_columns(pl.from_epoch("timestamp"))
    frames = [pd.DataFrame(frame.to_dict(as_series=False)) for frame in (events, stories.items)]
    weights = []
    for name, data in (("polars", (stories.events, stories.items)), ("pandas", frames)):
        result = train_tiny(*data, tmp_path / name, FEW_STEPS)
        bundle = ModelDirectory(result.directory).open()
        assert (result.activated, result.version) == (True, bundle.version)
        weights.append((bundle.path / "network.safetensors").read_bytes())
    assert weights[0] == weights[1]


@pytest.mark.parametrize("form", HISTORIES)
def test_every_form_of_a_history_gets_the_rankers_answer(recommender, form):
    expected = recommender.ranker.recommend(query_after(*IDS, gap=SOON, k=4))
    assert recommender.recommend(HISTORIES[form], k=4, now="unknown") == expected


def test_now_is_given_or_else_the_clock(recommender):
    def best(bought, **fields):
        history = [("alder-camera", bought)]
        return listed(
            recommender.recommend(history, 1, mode="dense", new_item_share={"max": 0}, **fields)
        )

    assert best(START, now=START + SOON) == ["alder-card"]
    assert best(START, now=datetime.fromtimestamp(START + LATE, UTC)) == ["alder-lens"]
    assert best(datetime.now(UTC).timestamp() - SOON) == ["alder-card"]
    assert best(datetime.now(UTC).timestamp() - LATE) == ["alder-lens"]


def test_similar_takes_the_services_fields(recommender):
    answer = recommender.similar("alder-ink", 2, filter={"brand": "birch"}, include_attributes=True)
    assert [item.attributes["brand"] for item in answer.items] == ["birch", "birch"]


@pytest.mark.parametrize(
    ("history", "fields", "named"),
    [
        ([("alder-ink", "soon")], {}, "timestamp"),
        (["alder-ink"], {}, "history"),
        (None, {}, "history"),
        (pl.DataFrame({"item_id": ["alder-ink"]}), {}, "timestamp"),
        (pd.DataFrame({"item_id": ["alder-ink"], "timestamp": [pd.NaT]}), {}, "timestamp"),
        ([], {"k": 0}, "k"),
        ([], {"colour": "red"}, "colour"),
    ],
)
def test_a_bad_request_raises_tigons_error_and_names_the_field(recommender, history, fields, named):
    with pytest.raises(tigon.TigonError, match=named):
        recommender.recommend(history, **fields)


def test_load_reads_the_store_that_the_service_would_and_creates_none(
    story_model, tmp_path, run_tigon
):
    model = copy_model(story_model(), tmp_path / "model").path
    tigon.Recommender.load(model)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    pl.DataFrame([{"item_id": "new", **described("other", "ink")}]).write_csv(tmp_path / "new.csv")
    assert run_tigon("items", "import", model, tmp_path / "new.csv").status == 0
    answer = tigon.Recommender.load(model).recommend(HISTORIES["pairs"], filter={"brand": "other"})
    assert listed(answer) == ["new"]


def test_every_public_name_exists():
    assert all(map(callable, (getattr(tigon, name) for name in tigon.__all__)))
    assert not hasattr(tigon, "absent")
