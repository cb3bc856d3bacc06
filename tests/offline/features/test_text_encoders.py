"""ONNX sentence encoders and the embedding cache, mostly with a tiny encoder made here."""

import json
import shutil

import httpx
import numpy as np
import onnx
import polars as pl
import pytest
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file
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
from tigon_offline.features.text import embed_catalogue
from tigon_offline.runtime.progress import Reporter

WORDS = ["[UNK]", "title", ":", ".", *BRANDS, *PRODUCTS]


def write_encoder(folder, seed=0, looks_up="input_ids"):
    """Write an encoder whose token states are rows of a table, and return the table."""
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, WORDS[0]))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    table = np.random.default_rng(seed).standard_normal((len(WORDS), 8), dtype=np.float32)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", looks_up], ["states"])],
        "encoder",
        [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["texts", "tokens"])
            for name in dict.fromkeys(("input_ids", "attention_mask", looks_up))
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


def test_an_encoder_that_takes_positions_gets_them(folder):
    table = write_encoder(folder, looks_up="position_ids")
    expected = unit_rows(np.stack([table[:4].mean(axis=0), table[:5].mean(axis=0)]))
    np.testing.assert_allclose(embed(folder, "ink", "alder ink"), expected, atol=1e-3)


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
    (path,) = (tmp_path / "cache").glob("*.sqlite")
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
    settings |= {"text.column_names": False, "text.with_hashed": True}
    train_tiny(stories.events, stories.items, tmp_path / "model", settings)
    shutil.rmtree(folder)
    ranker = open_ranker(tmp_path / "model")
    store(ranker, registered("twin", described("novel", "lens")))
    (twin,) = ranker.similar("twin", Selection(k=1)).items
    assert twin.item_id == "novel-lens"
    assert twin.score == pytest.approx(1 / ranker.bundle.manifest.network.temperature, abs=1e-3)


def write_json(path, values):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(values))


def write_modules(folder, *kinds):
    modules = [
        {"path": f"{n}_{kind}" if n else "", "type": f"sentence_transformers.models.{kind}"}
        for n, kind in enumerate(["Transformer", "Pooling", *kinds])
    ]
    write_json(folder / "modules.json", modules)


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({"pooling_mode": "cls"}, lambda states: states[0]),
        ({"pooling_mode": "lasttoken"}, lambda states: states[-1]),
        ({"pooling_mode_max_tokens": True}, lambda states: states.max(axis=0)),
        ({"pooling_mode": "weightedmean"}, lambda states: [1, 2, 3, 4] @ states),
        (
            {"pooling_mode_mean_sqrt_len_tokens": True, "pooling_mode_cls_token": True},
            lambda states: np.hstack([states[0], states.sum(axis=0) / 2]),
        ),
    ],
)
def test_each_pooling_leaves_out_the_padding(folder, config, pool):
    states = write_encoder(folder)[[1, 2, WORDS.index("ink"), 3]]
    write_json(folder / "1_Pooling" / "config.json", config)
    found = embed(folder, "ink", "birch lens bag")[0]
    np.testing.assert_allclose(found, unit_rows(pool(states)), atol=1e-6)


def test_a_prompt_a_dense_layer_and_external_data_go_into_the_bundle(folder, stories, tmp_path):
    table, graph = write_encoder(folder), folder / "onnx" / "model.onnx"
    external = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(onnx.load(graph), graph, **external)
    write_modules(folder, "Dense", "Normalize")
    prompts = {"prompts": {"document": "bag "}, "default_prompt_name": "document"}
    write_json(folder / "config_sentence_transformers.json", prompts)
    write_json(folder / "2_Dense" / "config.json", {"activation_function": "torch.nn.Tanh"})
    weight = np.random.default_rng(1).standard_normal((6, 8), dtype=np.float32)
    layer = {"linear.weight": weight, "linear.bias": weight[:, 0].copy()}
    save_file(layer, folder / "2_Dense" / "model.safetensors")
    pooled = table[[WORDS.index(word) for word in ("bag", "title", ":", "ink", ".")]].mean(axis=0)
    expected = unit_rows(np.tanh(weight @ pooled + weight[:, 0]))

    settings = FEW_STEPS | {"text.encoder": str(folder)}
    train_tiny(stories.events, stories.items, tmp_path / "model", settings)
    shutil.rmtree(folder)
    ranker = open_ranker(tmp_path / "model")
    np.testing.assert_allclose(ranker.embedder.embed([{"title": "ink"}])[0], expected, atol=1e-5)
    np.testing.assert_allclose(embed(ranker.bundle.root / "encoder", "ink")[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "file", "config", "cause"),
    [
        ("LSTM", "2_LSTM", {}, "2_LSTM"),
        ("Dense", "2_Dense", {}, "no pickle"),
        ("Dense", "2_Dense", {"activation_function": "torch.nn.Mish"}, "Mish"),
        ("Normalize", "1_Pooling", {"pooling_mode": "median"}, "median"),
        ("Normalize", "1_Pooling", {"include_prompt": False}, "prompt"),
    ],
)
def test_an_encoder_that_would_give_other_vectors_is_refused(folder, kind, file, config, cause):
    write_encoder(folder)
    write_modules(folder, kind)
    write_json(folder / file / "config.json", config)
    with pytest.raises(InputError, match=cause):
        embed(folder, "ink", prefix="passage: ")


def test_a_bert_without_onnx_gives_what_transformers_gives(folder):
    import torch
    from transformers import BertConfig, BertModel

    write_encoder(folder)
    shutil.rmtree(folder / "onnx")
    shape = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 24}
    torch.manual_seed(0)
    config = BertConfig(vocab_size=len(WORDS), num_hidden_layers=2, initializer_range=0.3, **shape)
    (bert := BertModel(config).eval()).save_pretrained(folder)
    states = bert(torch.tensor([[1, 2, WORDS.index("ink"), 3]])).last_hidden_state
    expected = unit_rows(states.mean(dim=1).numpy(force=True))[0]
    np.testing.assert_allclose(embed(folder, "ink", "birch lens bag")[0], expected, atol=1e-3)
    write_json(folder / "config.json", {"model_type": "mpnet"})
    with pytest.raises(InputError, match="model_type is mpnet"):
        embed(folder, "ink")


def test_a_network_failure_is_one_line(monkeypatch):
    def fail(*_):
        raise httpx.ReadError("peer closed connection\nwithout sending the whole body")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail)
    with pytest.raises(InputError, match=r"^can't get the encoder a/b \(peer closed connection\)"):
        embed("a/b", "ink")
