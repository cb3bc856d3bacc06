"""Markup, and catalogues that the English encoder can't read."""

import polars as pl
import pytest
from tokenizers import Tokenizer

from tests.offline.features.test_text_encoders import embed, write_encoder
from tests.support.planted import FEW_STEPS, open_ranker, registered, store, train_tiny
from tigon_models.text.coverage import coverage
from tigon_models.text.markup import plain_text
from tigon_offline.config.recipes import build_config
from tigon_offline.config.schema import TextConfig
from tigon_offline.features.encoders import choice
from tigon_offline.features.encoders.files import ENGLISH, find_tokenizer
from tigon_offline.features.encoders.hub import DownloadError
from tigon_service.items.editing import cold_item_warning


@pytest.fixture(scope="module")
def english():
    try:
        return Tokenizer.from_file(str(find_tokenizer(ENGLISH)))
    except DownloadError as error:
        pytest.skip(f"the hub can't be reached: {error}")


def test_the_default_encoder_knows_what_words_mean(english):
    sofa, couch, drill = embed(ENGLISH, "Leather sofa", "Comfy couch", "Leather drill bit case")
    assert sofa.shape == (384,)
    assert sofa @ couch > drill @ couch + 0.15


@pytest.mark.parametrize(
    ("text", "is_read"),
    [
        ("Größere Tasse für Crème brûlée, 0,5 l ☕", True),
        ("Nike красное полотенце", False),
        ("赤い手拭", False),
        ("红色雨伞", False),
        ("ผ้าเช็ดตัวสีแดง", False),
    ],
)
def test_what_the_english_encoder_reads(english, text, is_read):
    assert (coverage(english, [text]) >= choice.ENOUGH) == is_read


class Listener(list):
    say = list.append


@pytest.mark.parametrize(
    ("may_change", "is_there", "chosen", "said"),
    [
        (True, True, "wide", "so this model uses"),
        (True, False, "narrow", "can't be had (no route)"),
        (False, True, "narrow", "set text.encoder"),
    ],
)
def test_an_unread_catalogue_gets_the_multilingual_encoder_or_a_warning(
    tmp_path, monkeypatch, may_change, is_there, chosen, said
):
    def fail(*_):
        raise OSError("no route")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail)
    monkeypatch.setattr(choice, "MULTILINGUAL", "wide")
    write_encoder(tmp_path / "narrow")
    if is_there:
        write_encoder(tmp_path / "wide")
        vocabulary = tmp_path / "wide" / "tokenizer.json"
        vocabulary.write_text(vocabulary.read_text().replace("camera", "камера"), "utf-8")
    config = choice.choose_encoder(
        TextConfig(encoder="narrow", multilingual=may_change), ["камера ink"], heard := Listener()
    )
    assert config.encoder == chosen
    assert said in heard[0]
    assert "reads only 33%" in heard[0]


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ('<meta charset="utf-8">\n<p class="a>b">A <b>r</b>ed&nbsp;mug.</p>', "A red mug."),
        ("<ul><li>Tea</li><li>Milk</li></ul>R&D", "Tea Milk R&D"),
        ("<style>p {x: 1}</style><script>if (a<b) c()</script><!-- no -->Mug<br>", "Mug"),
        ("&lt;p&gt;Salt &amp;amp; pepper&lt;/p&gt;", "Salt & pepper"),
        ("<![CDATA[<p>Mug</p>]]>", "Mug"),
        ("<![if !supportLists]>1.<![endif]><![odd]><p>Mug", "1. Mug"),
        ("Cable <USB-C>,  3 < 5 > 2, AT&T&copy=1", "Cable <USB-C>,  3 < 5 > 2, AT&T&copy=1"),
    ],
)
def test_html_is_reduced_to_its_text(text, plain):
    assert plain_text(text) == plain


def test_markup_changes_no_vector_and_is_served_as_it_came_and_unread_text_is_warned_of(
    stories, tmp_path
):
    write_encoder(tmp_path / "encoder")
    markup = '<div class="x"><p>{}</p></div>'
    items = stories.items.select("item_id", title=pl.format(markup, "title"))
    settings = FEW_STEPS | {"text.encoder": str(tmp_path / "encoder")}
    train_tiny(stories.events, items, tmp_path / "model", settings)
    ranker = open_ranker(tmp_path / "model")
    titles = {"plain": "novel lens", "marked": "<i>novel</i> lens", "russian": "объектив"}
    store(ranker, *(registered(name, {"title": title}) for name, title in titles.items()))
    catalogue = ranker.catalogue
    bundled, *others = catalogue.unit_vectors.take(catalogue.rows_of(["novel-lens", *titles]))
    assert [bundled @ each > 0.9999 for each in others] == [True, True, False]
    assert catalogue.get("novel-lens").attributes == {"title": markup.format("novel lens")}
    assert cold_item_warning(ranker, catalogue.get("marked")) is None
    assert cold_item_warning(ranker, catalogue.get("russian")).startswith("placed poorly")


def test_a_named_encoder_is_kept():
    assert build_config().text.multilingual
    assert not build_config({"text.encoder": ENGLISH}).text.multilingual
