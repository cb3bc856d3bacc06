import json
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
import torch

import tigon
from benchmarks import temporal
from tests.support.planted import TINY, open_ranker
from tigon_models.ranking.history import read_history
from tigon_models.ranking.network_input import network_input
from tigon_models.timestamps import DAY, HOUR
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.evaluation.analyses.cold_generation import (
    BEAMS,
    OpenSearch,
    open_network,
    with_free_last_codes,
)
from tigon_offline.evaluation.analyses.run import popularity_groups, same_category
from tigon_offline.evaluation.evaluation_set import EvaluationSet
from tigon_offline.evaluation.report.page import as_html
from tigon_offline.evaluation.report.text import as_text
from tigon_offline.evaluation.results import NotApplicable

SWEPT_EVENTS = 500
ANALYSES = {"quiet": True, "seen": "removed", "analyses": True, "max_targets": 40}


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def swept(shop, tmp_path_factory):
    """Tiny `chronosid` models: a T5, with no dense head."""
    settings = TINY | {
        "training.steps": 2,
        "training.batch_size": 32,
        "tokenizer.famae_steps": 2,
        "tokenizer.famae_width": 8,
        "tokenizer.famae_history": 4,
        "ranking.beam": 10,
        "history": 2,
    }
    out = tmp_path_factory.mktemp("sweep")
    options = {"weights": [0.0, 0.1], "bin_counts": [3], "max_targets": 20}
    dataset, _ = read_dataset(shop.events.head(SWEPT_EVENTS), shop.items)
    return list(temporal.sweep(dataset, out, settings, **options))


def test_the_sweep_varies_one_setting_at_a_time(swept):
    assert [(row.weight, row.bins) for row in swept] == [(0.1, 5), (0.0, 5), (0.1, 3)]
    for row in swept:
        bundle = open_ranker(row.directory).bundle
        assert len(bundle.manifest.gaps.edges) + 1 == row.bins
        assert bundle.document("training")["config"]["tokenizer"]["time_loss_weight"] == row.weight
        assert row.change.value == pytest.approx(row.recall.value - swept[0].recall.value)


def test_the_report_has_every_analysis_and_fetches_nothing(shop, held_out_model, tmp_path):
    report = tmp_path / "report.html"
    result = tigon.evaluate(held_out_model, shop.events, shop.items, report=report, **ANALYSES)
    generative, *unions, _ = result.analyses.recall_by_beam.points
    assert generative.recall["cold"].value == 0
    assert all(point.recall["cold"].value > 0.2 for point in unions)
    generation = result.analyses.cold_generation
    assert generation.reach[-1].cold.value > generation.reach[0].cold.value
    assert all(np.less_equal(generation.log_probabilities, generation.prefix_log_probabilities))
    assert sum(group.targets for group in result.analyses.by_gap.values()) == 40
    coverage = result.analyses.coverage
    assert 10 <= coverage["most popular"].items < 20 < coverage["model"].items
    json.dumps(result.to_json(), allow_nan=False)

    page = Page(report.read_text("utf-8"))
    assert page.tags.count("svg") == page.tags.count("section") == 9
    assert all(link.startswith(("#", "data:")) for link in page.links)


def test_without_a_dense_head_the_rest_applies_and_text_is_escaped(shop, swept):
    result = tigon.evaluate(swept[0].directory, shop.events.head(SWEPT_EVENTS), **ANALYSES)
    assert "no dense head" in result.analyses.recall_by_beam.reason
    assert not result.analyses.cold_generation.trained_with_mask

    markup = "<script>alert(1)</script> $\\bad$"
    record = open_ranker(swept[0].directory).bundle.document("training")
    record["config"]["input"]["user_column"] = markup
    categories = replace(result.analyses.same_category, column=markup)
    analyses = replace(result.analyses, same_category=categories)
    page = Page(as_html(replace(result, notes=[markup], analyses=analyses), record))
    assert "script" not in page.tags
    for expected in (markup, "Doesn't apply", "FAMAE"):
        assert expected in page.text


def test_without_a_sid_head_the_beams_analyses_say_so(shop, dense_model):
    result = tigon.evaluate(dense_model, shop.events, **ANALYSES)
    assert isinstance(result.analyses.cold_generation, NotApplicable)
    assert as_text(result).count("has no SID head") == 2


def test_a_cold_item_takes_the_first_code_that_its_prefix_has_free():
    warm = [[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 1, 2]]
    codes = np.array([*warm, [0, 0, 3], [0, 0, 3], [0, 1, 3], [1, 1, 3]])
    cold = [[0, 0, 2], [0, 0, 2], [0, 1, 1], [1, 1, 0]]
    assert with_free_last_codes(codes, len(warm)).tolist() == warm + cold


def test_open_probabilities_are_an_unmasked_softmax_over_every_semantic_id(dataset, shop_model):
    ranker = open_ranker(shop_model)
    manifest = ranker.bundle.manifest
    codes = with_free_last_codes(np.array(ranker.bundle.array("codes")), manifest.warm_count)
    search = OpenSearch(network := open_network(ranker), codes)
    history = read_history(next(EvaluationSet.of(ranker, dataset).cases.queries()), ranker.model)
    encoding = search.engine.encode(network_input([history], ranker.model))

    def plain(semantic_id):
        context, cache, total, last = network.decoding_context(*encoding.memory), [], 0.0, None
        for level, code in enumerate(semantic_id):
            logits, cache = network.inner.next_code_logits(context, cache, level, last)
            total, last = total + logits[0, 0].log_softmax(0)[code].item(), torch.tensor([[code]])
        return total

    with torch.inference_mode():
        exact = {each: plain(each) for each in set(map(tuple, codes.tolist()))}
    cold = manifest.item_count - 1
    probability, *thresholds = search.measure(encoding, np.array([cold]))[0]
    assert cold >= manifest.warm_count
    assert probability == pytest.approx(exact[tuple(codes[cold])], abs=1e-4)
    best = np.sort(list(exact.values()))[::-1][np.array(BEAMS) - 1]
    # A beam may miss some of the best, which can only lower its threshold.
    assert all(thresholds <= best + 1e-4)
    assert thresholds == pytest.approx(best, abs=1)


def test_the_same_category_rate_of_a_planted_log(shop_model):
    printer, other, tent = "alder-pro-printer", "corvid-eco-printer", "alder-pro-tent"
    start = open_ranker(shop_model).bundle.manifest.trained_on["last_timestamp"] + DAY
    steps = [(printer, 0), (other, HOUR - 1), (tent, DAY), (tent, 3 * DAY), (printer, 5 * DAY)]
    rows = [("user", item, start + time) for item, time in [*steps, ("unlisted", 90 * DAY)]]
    events = pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")
    evaluation_set = EvaluationSet.of(open_ranker(shop_model), read_dataset(events)[0])
    found = same_category(evaluation_set, None)
    assert found.pairs == {"under 1 hour": 1, "1 hour to 1 day": 1, "1 day to 1 week": 2}
    assert [rate.value for rate in found.rates.values()] == [1, 0, 0.5]
    assert [rate.value for rate in same_category(evaluation_set, "brand").rates.values()] == [
        0,
        0,
        1,
    ]


def test_popular_targets_have_more_training_events_than_the_other_warm_ones(
    dataset, held_out_model
):
    evaluation_set = EvaluationSet.of(open_ranker(held_out_model), dataset)
    groups = popularity_groups(evaluation_set)
    counts = np.bincount(evaluation_set.training_log.items, minlength=len(dataset.catalogue))
    of_targets = counts[dataset.log.items[evaluation_set.cases.targets]]
    boundary = np.quantile(counts[counts > 0], 0.8)
    assert of_targets[groups["popular"]].min() >= boundary >= of_targets[groups["unpopular"]].max()
    assert np.array_equal(groups["popular"] | groups["unpopular"], evaluation_set.groups["warm"])
