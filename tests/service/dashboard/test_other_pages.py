"""The pages beside the dashboard, in Chromium: the API's reference and the evaluation's report."""

import json
import re

from playwright.sync_api import expect

import tigon
from tests.support.shop import PRINTER, ok
from tigon_models.bundle.directory import ModelDirectory
from tigon_offline.evaluation.baselines import BASELINES
from tigon_offline.evaluation.intervals import Estimate
from tigon_offline.evaluation.report.page import as_html


def test_the_reference_needs_no_internet_and_its_example_runs(page, service):
    outside = []

    def refuse(route):
        outside.append(route.request.url)
        route.abort()

    page.route(lambda url: not url.startswith(service.url), refuse)
    page.goto(f"{service.url}/docs#/Recommend/recommend")
    page.get_by_role("button", name="Try it out").click()
    # The page fills in the example a moment later, and until then Execute sends nothing.
    expect(page.locator("textarea.body-param__text")).to_have_value(re.compile('"history"'))
    with page.expect_response(f"{service.url}/recommend") as caught:
        page.get_by_role("button", name="Execute").click()
    answer = caught.value.json()
    assert (len(answer["items"]), answer["unknown_items"], answer["fallback"]) == (10, [], False)
    assert outside == []
    assert service.client.get("/docs/__init__.py").status_code == 404


def test_every_example_that_reads_names_items_of_the_catalogue(service):
    paths = ok(service.client.get("/openapi.json"))["paths"]
    reading = json.dumps([each for path, each in paths.items() if not path.startswith("/items")])
    named = set(re.findall(r'"item_ids?": \[?"([^"]+)"', reading))
    named.add(paths["/items/{item_id}"]["get"]["parameters"][0]["example"])
    assert all(service.client.get(f"/items/{item_id}").is_success for item_id in named)


def test_other_addresses_lead_to_the_dashboard_with_their_query(page, service):
    query = f"?item={PRINTER}&item=a%2Fb%26c"
    for path in ("/", "/dashboard/"):
        page.goto(service.url + path + query)
        expect(page).to_have_url(f"{service.url}/dashboard{query}")
        expect(page.locator("#history .name")).to_have_text(["Alder Classic Printer", "a/b&c"])


def test_the_report_shows_baselines_throughout_and_explains_its_terms(
    page, shop, shop_model, tmp_path
):
    options = {"seen": "kept", "max_targets": 30, "analysis_targets": 2}
    result = tigon.evaluate(shop_model, shop.events, analyses=True, quiet=True, **options)
    planted = result.analyses.by_popularity["popular"].systems
    planted["co-occurrence"]["ndcg@10"] = Estimate(1.0, 0.9, 1.0)
    training = ModelDirectory(shop_model).open().document("training")
    (report := tmp_path / "report.html").write_text(as_html(result, training), "utf-8")
    page.goto(report.as_uri())
    verdict = re.compile(r"against counting \(NDCG@10 .* on 30 held-out events")
    expect(page.locator("body")).to_contain_text(verdict)
    for key in ("by_gap", "by_popularity"):
        systems = ["model", *BASELINES] * len(getattr(result.analyses, key))
        expect(page.locator(f"#{key} td:nth-child(2)")).to_have_text(systems)
    expect(page.locator("#by_popularity p")).to_contain_text("on: popular (co-occurrence)")
    terms = page.locator("#terms dt").all_inner_texts()
    assert {"Target", "NDCG@10", "Recall@10", "Baseline", "Gap", "Beam, K"} <= set(terms)
    assert "Dead stock" not in terms  # only a replay has it
