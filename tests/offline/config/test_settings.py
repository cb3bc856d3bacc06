"""Recipes, settings files and single settings."""

from dataclasses import asdict, replace

import pytest

from tigon_models.errors import InputError
from tigon_models.networks.gaps import PAPER_EDGES
from tigon_offline.config.recipes import RECIPES, build_config, parse_setting


@pytest.mark.parametrize(
    ("recipe", "tokenizer", "dense_head", "gap_tokens"),
    [
        ("tiger", "rqvae", False, False),
        ("liger", "rqvae", True, False),
        ("resid", "gaoq", False, False),
        ("chronosid", "gaoq", False, True),
        ("liger-chrono", "rqvae", True, True),
    ],
)
def test_the_papers_recipes_take_none_of_the_default_recipes_additions(
    recipe, tokenizer, dense_head, gap_tokens
):
    config = build_config({"recipe": recipe})
    network = config.network
    assert (config.tokenizer.kind, config.gap_edges) == (tokenizer, PAPER_EDGES)
    assert (network.backbone, network.code_input, network.sid_head) == ("t5", True, True)
    assert (network.dense_head, network.text_input) == (dense_head, dense_head)
    assert network.gap_tokens == gap_tokens
    assert not (network.request_time or network.item_residual or network.field_input)


def test_only_chronosid_regresses_on_gaps_in_its_tokenizer():
    configs = [build_config({"recipe": recipe}).tokenizer for recipe in ("resid", "chronosid")]
    assert [(c.source, c.time_loss_weight) for c in configs] == [("famae", 0), ("famae", 0.1)]


def test_a_setting_overrides_the_file_which_overrides_the_recipe(tmp_path):
    file = tmp_path / "settings.toml"
    file.write_text('recipe = "liger"\n[network]\nlayers = 3\nheads = 3\n', "utf-8-sig")
    network = build_config({"network": {"heads": 5}}, file).network
    assert (network.backbone, network.layers, network.heads) == ("t5", 3, 5)


def test_epochs_replace_a_recipes_steps():
    training = build_config({"recipe": "liger", "training.epochs": 2}).training
    assert (training.epochs, training.steps) == (2, None)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recorded_config_can_be_given_again(recipe):
    config = build_config({"recipe": recipe})
    assert build_config(config.model_dump(mode="json")) == config


@pytest.mark.parametrize(
    ("text", "value"),
    [("5", 5), ("1e-3", 0.001), ("false", False), ("[1, 2]", [1, 2]), ("unset", None)]
    + [(text, text) for text in ("hashed", "org/model-v2", "a=b")],
)
def test_a_value_is_toml_or_plain_text(text, value):
    assert parse_setting(f"table.key = {text}") == ("table.key", value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"recipe": "lion"}, "recipe: .*tigon, tiger"),
        ({"size": "small"}, "size: the tigon recipe is already sized.*tiger"),
        ({"recipe": "liger", "size": "tiny"}, "size: .*small"),
        ({"network.projection_widths": [0]}, "network: projection_widths"),
        ({"trainig.epochs": 1}, "trainig: there is no such setting"),
        ({"training.epoch": 1}, "training.epoch: there is no such setting"),
        ({"network.wide": 1}, "network.wide: there is no such setting"),
        ({"training.epochs": -1}, "training.epochs: "),
        ({"training.learning_rate": float("nan")}, "training.learning_rate: "),
        ({"training": 1, "training.epochs": 1}, "training.epochs: "),
        ({"recipe": "liger", "training": 1}, "training"),
        ({"network.width": "wide"}, "network.width: "),
        ({"network.layers": 0}, "network: layers"),
        ({"network.dropout": 1.0}, "network: dropout"),
        ({"network.temperature": float("inf")}, "network"),
        ({"network.sid_head": False, "network.dense_head": False}, "network: needs sid_head"),
        ({"network.code_input": False, "network.text_input": False}, "network: needs code_input"),
        ({"recipe": "tiger", "network.detach_sid_head": True}, "network: detach_sid_head"),
        ({"recipe": "tiger", "ranking.mode": "dense"}, ".*ranking.mode: .*generative"),
        ({"gap_edges": [60, 60]}, "gap_edges: must rise"),
        ({"split.kind": "random"}, "split.kind: .*leave-one-out"),
        ({"tokenizer.neighbour_weight": float("inf")}, "tokenizer.neighbour_weight: "),
        ({"ranking.exact_search_limit": 5}, "ranking.exact_search_limit: .*16"),
        ({"device": "tpu"}, "device: .*cuda"),
    ],
)
def test_a_bad_setting_is_named_in_one_line(settings, message):
    with pytest.raises(InputError, match=f"^{message}.*$"):
        build_config(settings)


@pytest.mark.parametrize("contents", [None, b"epochs = = 3", b"\xff\xfe"])
def test_an_unreadable_settings_file_is_named(tmp_path, contents):
    file = tmp_path / "settings.toml"
    if contents:
        file.write_bytes(contents)
    with pytest.raises(InputError, match=r"settings\.toml"):
        build_config(file=file)


@pytest.mark.parametrize("recipe", sorted(RECIPES.keys() - {"tigon"}))
def test_the_small_size_shrinks_the_network_and_keeps_the_method(recipe):
    paper, small = (
        build_config({"recipe": recipe}),
        build_config({"recipe": recipe, "size": "small"}),
    )
    assert (paper.size, small.size) == ("paper", "small")
    assert small.network.layers < paper.network.layers
    assert small.training.steps is None
    method = {
        "gap_edges": True,
        "tokenizer": {"kind", "source", "time_loss_weight", "neighbour_weight"},
        "training": {"sid_weight", "mask_seen", "half_life", "catch_up"},
        "ranking": {"mode", "beam"},
    }
    assert small.model_dump(include=method) == paper.model_dump(include=method)
    assert (paper.network.recency_input, small.network.recency_input) == (False, True)
    for name, value in asdict(replace(paper.network, recency_input=True)).items():
        assert not isinstance(value, bool | str) or getattr(small.network, name) == value
    assert build_config(small.model_dump(mode="json")) == small
    assert build_config({"recipe": recipe, "size": "small", "history": 3}).history == 3
