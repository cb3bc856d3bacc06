"""`tigon data fetch` against a local server, with invented files in the publishers' formats."""

import gzip
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tigon.cli.data import app
from tigon_models.errors import InputError
from tigon_offline.data.public.fetch import BENCHMARKS, fetch

DAY = 86_400
START = 1_400_025_600  # 2014-05-14
ITEMS = [f"00{number}" for number in range(5)]
# A 5-core, newest first, and one user and one item that fall out of it.
EVENTS = [(f"u{u}", ITEMS[i], START - i * DAY) for u in range(5) for i in range(5)]
EVENTS += [("rare", "000", START), ("u0", "009", START)]
EXPECTED = [f"{u + 1},{ITEMS[i]},{START - i * DAY}" for u in range(5) for i in (4, 3, 2, 1, 0)]
REVIEWS, META = "reviews_Beauty_5.json.gz", "meta_Beauty.json.gz"


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        server, wanted = self.server, self.headers["Range"]
        server.requests.append((self.path, wanted))
        body = server.files.get(self.path[1:])
        start = int(wanted[6:-1]) if wanted and server.ranges else 0
        if server.failures:
            return self.send_error(server.failures.pop())
        if body is None or start >= len(body):
            return self.send_error(404 if body is None else 416)
        self.send_response(206 if start else 200)
        if server.lengths:
            self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        return self.wfile.write(body[start:][: server.cuts.pop() if server.cuts else None])

    def log_message(self, *arguments):
        pass


def packed(lines):
    return gzip.compress("".join(f"{line}\n" for line in lines).encode())


def beauty_files(events=EVENTS):
    reviews = [
        {"reviewerID": u, "asin": i, "overall": 5.0, "unixReviewTime": t} for u, i, t in events
    ]
    products = [
        "{'asin': '004', 'title': 'Salt &amp; \"Sea\",\\n Soap', 'price': 3.5, 'brand': \"Bo's\", "
        "'categories': [['Beauty', 'Bath'], ['Gifts']]}",
        "{'asin': '004', 'title': 'A second record'}",
        "{'asin': '003', 'categories': [[]]}",
        "{'asin': '009', 'title': 'Too rare'}",
    ]
    return {REVIEWS: packed(map(json.dumps, reviews)), META: packed(products)}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.files, server.requests, server.cuts, server.failures = beauty_files(), [], [], []
        server.ranges = server.lengths = True
        server.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def run(server, tmp_path):
    return lambda name="beauty", **options: fetch(name, tmp_path, base_url=server.url, **options)


def lines(path):
    return gzip.decompress(path.read_bytes()).decode().splitlines()


def test_amazon_2014_from_the_command_line(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["fetch", "beauty", "--base-url", f"{server.url}/"])
    assert result.exit_code == 0, result.output
    assert "5 users, 5 items, 25 of the 27 published events" in result.output
    assert "doesn't describe: 3" in result.output and "Cite McAuley" in result.output
    assert lines(Path("data/beauty/events.csv.gz")) == ["user_id,item_id,timestamp", *EXPECTED]
    assert lines(Path("data/beauty/items.csv.gz")) == [
        "item_id,title,brand,categories,price",
        '004,"Salt & ""Sea"", Soap",Bo\'s,Beauty > Bath,3.5',
        *(f"00{number},,,," for number in (3, 2, 1, 0)),
    ]


def test_ties_keep_the_publishers_order(server, run):
    order = ["002", "004", "000", "003", "001"]
    server.files = beauty_files([(f"u{u}", item, START) for item in order for u in range(5)])
    assert lines(run().events_path)[1:6] == [f"1,{item},{START}" for item in order]


def test_amazon_2023_is_ordered_by_its_milliseconds(server, run):
    ratings = [f"{u},{i},4.0,{1000 * START + 9 - int(i)}" for u, i, _ in EVENTS]
    products = [
        {"parent_asin": "003", "title": "Pad", "store": None, "categories": [], "price": "—"},
        {"parent_asin": "002", "title": "Cé", "store": "Z", "categories": ["A", "B"], "price": 2},
    ]
    server.files = {
        "benchmark/5core/rating_only/Video_Games.csv.gz": packed(
            ["user_id,parent_asin,rating,timestamp", *ratings]
        ),
        "raw/meta_categories/meta_Video_Games.jsonl.gz": packed(map(json.dumps, products)),
    }
    done = run("video-games-2023")
    assert lines(done.events_path)[1:6] == [f"1,{item},{START}" for item in reversed(ITEMS)]
    assert lines(done.items_path)[1:4] == ["004,,,,", "003,Pad,,,", "002,Cé,Z,A > B,2.0"]


@pytest.mark.parametrize(("name", "users"), [("steam", 3), ("steam-full", 15)])
def test_steam_keeps_every_seventh_user_as_liger_does(server, run, name, users):
    reviews = [
        f"{{u'username': u'\\ud83d{u}', u'product_id': u'{i}', u'date': u'2014-05-{14 + i}', "
        "u'early_access': False}"
        for u in range(15)
        for i in range(5)
    ]
    games = [
        "{u'url': u'no id', u'price': 1.5}",
        "{u'id': u'0', u'app_name': u'Go \\ud83d\\ude00', u'publisher': u'P', u'tags': [u'2D'], "
        "u'genres': [u'Indie', u'RPG'], u'specs': [u'Co-op'], u'price': u'Free to Play'}",
    ]
    server.files = {"steam_reviews.json.gz": packed(reviews), "steam_games.json.gz": packed(games)}
    done = run(name)
    expected = [f"{u + 1},{i},{START + i * DAY}" for u in range(users) for i in range(5)]
    assert lines(done.events_path)[1:] == expected
    assert lines(done.items_path)[1] == "0,Go \N{GRINNING FACE},P,Indie > RPG,2D,Co-op,0.0"


@pytest.mark.parametrize("size", ["1m", "32m"])
def test_movielens_in_both_its_formats(server, run, size):
    if size == "1m":
        ratings = [f"{u}::{i}::3::{t}" for u, i, t in EVENTS]
        movies = ["004::Été, Un (1990)::Drama|War", "003::Plain (1991)::(no genres listed)"]
        ending, encoding, newline = "dat", "latin-1", "\n"
    else:
        ratings = ["userId,movieId,rating,timestamp", *(f"{u},{i},3.5,{t}" for u, i, t in EVENTS)]
        movies = ["movieId,title,genres", '004,"Été, Un (1990)",Drama|War']
        movies += ["003,Plain (1991),(no genres listed)"]
        ending, encoding, newline = "csv", "utf-8", "\r\n"
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for table, rows in {"ratings": ratings, "movies": movies}.items():
            content = "".join(row + newline for row in rows).encode(encoding)
            archive.writestr(f"ml-{size}/{table}.{ending}", content)
    server.files = {f"ml-{size}.zip": buffer.getvalue()}
    done = run(f"movielens-{size}")
    assert lines(done.events_path)[1:] == EXPECTED
    assert lines(done.items_path)[1:3] == ['004,"Été, Un (1990)",Drama > War', "003,Plain (1991),"]
    assert run(f"movielens-{size}", k=1, force=True).events == len(EVENTS)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_cut_off_download_is_retried_whether_or_not_the_server_resumes(server, run, ranges):
    server.cuts, server.failures, server.ranges = [40], [503], ranges
    assert lines(run().events_path)[1:] == EXPECTED
    assert [wanted for _, wanted in server.requests] == [None, None, "bytes=40-", None]


def test_a_download_that_keeps_breaking_writes_nothing_and_resumes_next_time(server, run, tmp_path):
    server.cuts = [20, 20, 20]
    with pytest.raises(InputError, match=r"cut off after 60 bytes.*again to resume"):
        run()
    assert [path.name for path in tmp_path.rglob("*.*")] == [f"{REVIEWS}.part"]
    assert lines(run().events_path)[1:] == EXPECTED
    assert server.requests[3] == (f"/{REVIEWS}", "bytes=60-")


def test_a_part_longer_than_the_file_is_started_again(run, tmp_path):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw" / f"{REVIEWS}.part").write_bytes(bytes(10_000))
    assert lines(run().events_path)[1:] == EXPECTED


def test_a_cut_that_the_server_hides_is_caught_by_the_archive(server, run, tmp_path):
    server.cuts, server.lengths = [len(server.files[REVIEWS]) - 4], False
    with pytest.raises(InputError, match=f"{REVIEWS} is cut off or damaged"):
        run()
    assert not list(tmp_path.glob("*.gz"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "answered 404.*--base-url"),
        (b"<html>Sign in</html>", "cut off or damaged"),
        (packed(["{'title': 'x'}"]), r"format \(no 'asin'\)"),
        (packed(["{'asin': '1'}", "{'asin': str(1)}"]), "line 2 is not a record"),
    ],
    ids=["missing", "a web page", "another layout", "code is not run"],
)
def test_a_wrong_file_is_named(server, run, content, message):
    server.files[META] = content
    with pytest.raises(InputError, match=f"{META}.*{message}"):
        run()


def test_output_is_replaced_only_by_force_and_downloads_are_reused(server, run):
    run()
    with pytest.raises(InputError, match="--force"):
        run()
    assert run(force=True).events == 25
    assert len(server.requests) == 2


def test_unusable_options_are_named(server, run, tmp_path):
    with pytest.raises(InputError, match="choose from beauty"):
        run("beuaty")
    with pytest.raises(InputError, match="published as a 5-core"):
        run(k=2)
    with pytest.raises(InputError, match="must start with http"):
        fetch("beauty", tmp_path, base_url="mirror")
    assert not server.requests
    with pytest.raises(InputError, match="lower --k-core"):
        run(k=6)
    with pytest.raises(InputError, match="Can't write"):
        fetch("beauty", tmp_path / "raw" / META, base_url=server.url)


def test_every_name_is_listed_and_documented():
    listed = [line.split()[0] for line in CliRunner().invoke(app, ["list"]).output.splitlines()]
    assert listed == list(BENCHMARKS)
    page = (Path(__file__).parents[4] / "docs" / "datasets.md").read_text(encoding="utf-8")
    assert [name for name in BENCHMARKS if f"`{name}`" not in page] == []
