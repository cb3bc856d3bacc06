"""Nothing that a release's manual showed is removed or narrowed."""

import pytest

from tests.released import surfaces
from tests.released.answers import assert_none
from tests.released.narrowing import narrowings
from tests.released.release import MAIN_MODEL
from tests.support.processes import Service

# Defaults that CHANGELOG.md says have changed.
ANNOUNCED = tuple(
    f"{name}: default"
    for name in (
        *(f"settings.service.{each}" for each in ("click_types", "purchase_types")),
        "settings.service.max_placements",
        *("commands.evaluate.--now", "commands.evaluate.--seen", "commands.recommend.--k"),
        *(f"python_names.Recommender.{each}.k" for each in ("recommend", "similar", "together")),
    )
)


@pytest.mark.parametrize("name", surfaces.IN_PROCESS)
def test_no_flag_setting_or_python_name_is_lost(release, name):
    today = surfaces.described(surfaces.IN_PROCESS[name])
    found = narrowings(release.shown(name), today, name)
    assert_none(each for each in found if not each.startswith(ANNOUNCED))


def test_no_route_page_or_metric_is_lost(release, models):
    with Service(models / MAIN_MODEL) as service:
        client = service.client
        for each in release.sample(MAIN_MODEL):  # a series shows only once it has been used
            client.request(each["method"], each["path"], json=each["body"])
        metrics, pages = surfaces.metrics(client), surfaces.pages(client)
        routes = surfaces.routes(client.get("/openapi.json").json())
    assert_none(
        [
            *narrowings(surfaces.routes(release.document("surfaces/openapi")), routes, "routes"),
            *narrowings(release.document("surfaces/pages"), pages, "pages"),
            *narrowings(release.shown("metrics"), metrics, "metrics"),
        ]
    )
