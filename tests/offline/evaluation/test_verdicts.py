"""The sentence that opens an evaluation, and how figures print."""

import html
import json
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tigon
from tests.support.planted import write_files
from tests.support.shop import add_version, writable_copy
from tigon_offline.evaluation.intervals import Estimate
from tigon_offline.evaluation.report.sections import _figure
from tigon_offline.evaluation.report.text import as_text
from tigon_offline.evaluation.verdict import opening_sentence


@given(
    st.tuples(*[st.floats(-2000, 2000) | st.sampled_from([0.0, 0.5, 10.5, 20.3, 100.0])] * 3),
    st.sampled_from([".3f", ".4f", "+.4f", ".1%", "+.1%"]),
)
def test_a_printed_figure_reads_back_as_its_numbers(numbers, layout):
    scale = 100 if layout.endswith("%") else 1
    printed = re.fullmatch(r"(\S+) \[(\S+), (\S+)\]", _figure(Estimate(*numbers), layout))
    read = [float(text.removesuffix("%")) / scale for text in printed.groups()]
    assert read == pytest.approx(numbers, abs=0.51 * 10 ** -int(layout[-2]) / scale)


@pytest.mark.parametrize(
    ("hits", "opening"),
    [
        (
            {"model": 60, "trend": 20, "rare": 1},
            "The model wins against counting (NDCG@10 0.6000 a",
        ),
        (
            {"model": 20, "rare": 1, "trend": 60},
            "Counting wins against the model (NDCG@10 0.6000 f",
        ),
        ({"model": 22, "trend": 20}, "The gap between the model and counting is within chance"),
        ({"model": 5, "trend": 0}, "The gap between the model and counting is within chance"),
        ({"model": 60, "trend": 0}, "The model wins against counting"),
        ({"model": 20, "other model": 60}, "Version 7 wins against the model"),
        ({"model": 20}, "The model has NDCG@10 0.2000, with nothing to compare"),
    ],
)
def test_the_sentence_follows_the_scores(hits, opening):
    users = np.arange(100)
    ndcg = {name: (users < count) * 1.0 for name, count in hits.items()}
    assert opening_sentence("here", ndcg, users, "version 7").startswith(opening)


@pytest.mark.parametrize("options", [{}, {"replay": True}, {"seen": "kept", "now": "unknown"}])
def test_the_verdict_is_of_these_events_and_not_of_training(story_model, stories, options):
    """Later customers buy a cold item, which mode `generative` never lists."""
    end = stories.events["timestamp"].max()
    rows = [
        (f"late-{user}", item_id, end + 100 * user + step + 1)
        for user in range(150)
        for step, item_id in enumerate(("alder-camera", "novel-ink"))
    ]
    later = pl.DataFrame(rows, schema=stories.events.schema, orient="row")
    events = pl.concat([stories.events, later])
    found = tigon.evaluate(story_model(), events, mode="generative", quiet=True, **options)
    assert "The model wins" in found.model.training_summary
    # Frozen counts can't know the item either.
    opening = "The gap between the model and counting" if "seen" in options else "Counting wins"
    assert as_text(found).startswith(opening)
    assert "The model wins" not in as_text(found)


def test_with_no_option_a_model_is_scored_as_it_is_served(
    story_model, stories, tmp_path, run_tigon
):
    model, log = writable_copy(story_model(), tmp_path / "model"), write_files(stories, tmp_path)[0]
    twin, page, lists = add_version(model), tmp_path / "report.html", tmp_path / "lists.jsonl"
    plain = json.loads(run_tigon("evaluate", model, log, "--json", "--lists", lists).out)
    replayed = json.loads(run_tigon("evaluate", model, log, "--json", "--replay").out)
    assert plain["as_served"] == replayed["replay"]["live"]["whole"]
    assert plain["verdict"] == replayed["verdict"]
    assert plain["verdict"].startswith("The model wins against counting")
    assert (plain["now"], plain["scores"].keys()) == ("given", {"kept", "removed"})
    assert lists.stat().st_mode & 0o777 == 0o600
    assert "own input" in run_tigon("evaluate", model, log, "--lists", log).err

    options = "--against-version", twin, "--report", page, "--analysis-targets", 5
    printed = run_tigon("evaluate", model, log, *options).out
    opening = html.unescape(re.search(r"</h1>\s*<p>(.*?)</p>", page.read_text())[1])
    assert opening.startswith(f"The gap between the model and version {twin} is within chance")
    assert ", and the model wins against counting" in opening
    assert " ".join(printed.split()).startswith(opening)
