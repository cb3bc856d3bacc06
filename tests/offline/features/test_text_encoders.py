"""ONNX sentence encoders and the embedding cache, mostly with a tiny encoder made here."""

import json
import shutil

import numpy as np
import onnx
import polars as pl
import pytest
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.support.planted import (
    BRANDS,
    FEW_STEPS,
    PRODUCTS,
    described,
    open_ranker,
    registered,
    store,
    train_tiny,
)
from tigon_models.arrays import unit_rows
from tigon_models.errors import InputError
from tigon_models.query import Selection
from tigon_models.text.encoders import OnnxEncoder
from tigon_offline.config.schema import TextConfig
from tigon_offline.data.dataset import Catalogue
from tigon_offline.features.encoder_files import find_encoder_files
from tigon_offline.features.text import embed_catalogue
from tigon_offline.runtime.progress import Reporter

WORDS = ["[UNK]", "title", ":", ".", *BRANDS, *PRODUCTS]


def write_encoder(folder, seed=0):
    """Write an encoder whose token states are rows of a table, and return the table."""
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, WORDS[0]))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    table = np.random.default_rng(seed).standard_normal((len(WORDS), 8), dtype=np.float32)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "encoder",
        [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["texts", "tokens"])
            for name in ("input_ids", "attention_mask")
        ],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, ["texts", "tokens", 8])],
        [numpy_helper.from_array(table, "table")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "onnx" / "model.onnx")
    return table


def embed(encoder, *titles, **settings):
    item_ids = pl.Series([str(number) for number in range(len(titles))])
    catalogue = Catalogue(item_ids, pl.DataFrame({"title": titles}), text_columns=("title",))
    config = TextConfig(encoder=str(encoder), **settings)
    return embed_catalogue(catalogue, config, 1, Reporter(quiet=True)).vectors


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TIGON_CACHE", str(tmp_path / "cache"))
    return tmp_path / "encoder"


def test_texts_are_cut_and_pooled_over_their_own_tokens(folder):
    table = write_encoder(folder)
    titles = ["ink", "alder printer cable " * 9, "birch lens bag"]
    tokens = [["title", ":", *title.split(), "."][:8] for title in titles]
    expected = [table[[WORDS.index(word) for word in words]].mean(axis=0) for words in tokens]
    vectors = embed(folder, *titles, None, max_tokens=8)
    np.testing.assert_allclose(vectors[:-1], unit_rows(np.array(expected)), atol=1e-6)
    assert not vectors[-1].any()


def test_an_encoder_that_pools_its_first_token_is_obeyed(folder):
    table = write_encoder(folder)
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    np.testing.assert_allclose(embed(folder, "ink")[0], unit_rows(table[1]), atol=1e-6)


def test_the_cache_spares_a_text_until_it_or_the_encoder_changes(folder, monkeypatch):
    encoded, encode = [], OnnxEncoder.encode

    def recording(self, texts):
        encoded.extend(text for text in texts if text.startswith("title"))
        return encode(self, texts)

    monkeypatch.setattr(OnnxEncoder, "encode", recording)
    write_encoder(folder)
    first = embed(folder, "ink", "bag", "ink")
    second = embed(folder, "bag", "lens")
    assert encoded == ["title: ink.", "title: bag.", "title: lens."]
    np.testing.assert_array_equal(second[0], first[1])
    write_encoder(folder, seed=1)
    assert not np.allclose(embed(folder, "ink")[0], first[0])


def test_a_damaged_cache_is_named(folder, tmp_path):
    write_encoder(folder)
    embed(folder, "ink")
    (path,) = (tmp_path / "cache").iterdir()
    path.write_bytes(path.read_bytes()[:4096] + b"\xff" * 8192)
    with pytest.raises(InputError, match=r"embedding cache.*delete it"):
        embed(folder, "ink")


@pytest.mark.parametrize("name", ["tokenizer.json", "onnx/model.onnx"])
@pytest.mark.parametrize("damage", ["missing", "garbled"])
def test_an_unusable_encoder_is_one_line_that_offers_the_hashed_one(folder, name, damage):
    write_encoder(folder)
    (folder / name).unlink()
    if damage == "garbled":
        (folder / name).write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match=r"^the encoder .*text\.encoder=hashed"):
        embed(folder, "ink")


def test_a_bundle_carries_its_encoder_and_embeds_new_items_as_training_did(
    folder, stories, tmp_path
):
    write_encoder(folder)
    settings = FEW_STEPS | {"text.encoder": str(folder)}
    train_tiny(stories.events, stories.items, tmp_path / "model", settings)
    shutil.rmtree(folder)
    ranker = open_ranker(tmp_path / "model")
    store(ranker, registered("twin", described("novel", "lens")))
    (twin,) = ranker.similar("twin", Selection(k=1)).items
    assert twin.item_id == "novel-lens"
    assert twin.score == pytest.approx(1 / ranker.bundle.manifest.network.temperature, abs=1e-3)


def test_the_default_encoder_knows_what_words_mean():
    name = TextConfig().encoder
    try:
        find_encoder_files(name)
    except InputError as error:
        pytest.skip(f"the hub can't be reached: {error}")
    sofa, couch, drill = embed(name, "Leather sofa", "Comfy couch", "Leather drill bit case")
    assert sofa.shape == (384,)
    assert sofa @ couch > drill @ couch + 0.15
