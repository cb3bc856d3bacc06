"""Recipes: named sets of settings, which a file and then single settings may override."""

import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from tigon_models.errors import InputError
from tigon_models.networks.gaps import PAPER_EDGES
from tigon_offline.config.schema import Config

_T5 = {
    "gap_edges": PAPER_EDGES,
    "tokenizer.neighbour_weight": 0.0,
    "network.backbone": "t5",
    "network.input_dropout": 0.5,
    "network.code_input": True,
    "network.item_residual": False,
    "network.field_input": False,
    "network.gap_tokens": False,
    "network.request_time": False,
    "network.type_input": False,
    "training.batch_size": 256,
    "training.steps": 200_000,
    "training.learning_rate": 3e-4,
    "training.weight_decay": 0.035,
    "training.decay": "cosine",
    "training.negatives": None,
    "training.mask_seen": False,
    "training.half_life": None,
    "training.repeat_weight": 1.0,
    "training.catch_up": 0.0,
    "training.calibration_share": 0.0,
}
_GENERATOR_ALONE = {"network.text_input": False, "network.dense_head": False}
_LIGER = _T5 | {
    "history": 20,
    "tokenizer.kind": "rqvae",
    "network.layers": 6,
    "network.heads": 6,
    "network.head_width": 64,
    "network.feed_forward": 1024,
    "network.dropout": 0.2,
    "network.projection": "mlp",
    "network.temperature": 0.07,
    "training.sid_weight": 1.0,
}
_RESID = _T5 | {
    **_GENERATOR_ALONE,
    "history": 32,
    "tokenizer.kind": "gaoq",
    "tokenizer.source": "famae",
    "tokenizer.time_loss_weight": 0.0,
    "tokenizer.famae_batch_size": 2048,
    "tokenizer.famae_negatives": 128,
    "network.layers": 4,
    "network.heads": 4,
    "network.head_width": 32,
    "network.feed_forward": 512,
    "network.dropout": 0.1,
    "training.batch_size": 2048,
    "training.steps": 25_000,  # as many examples as LIGER's schedule has
    "training.learning_rate": 5e-3,
    "training.weight_decay": 1e-5,
    "training.sid_weight": 1.0,
    "ranking.beam": 50,
}
RECIPES: dict[str, dict[str, Any]] = {
    "tigon": {},
    "tiger": _LIGER | _GENERATOR_ALONE,
    "liger": _LIGER | {"ranking.mode": "liger"},
    "resid": _RESID,
    "chronosid": _RESID | {"network.gap_tokens": True, "tokenizer.time_loss_weight": 0.1},
    "liger-chrono": _LIGER | {"ranking.mode": "liger", "network.gap_tokens": True},
}

_SMALL_T5 = {
    "history": 6,
    "network.layers": 1,
    "network.heads": 4,
    "network.head_width": 32,
    "network.feed_forward": 256,
    "network.dropout": 0.05,
    "network.recency_input": True,
    "training.steps": None,
    "training.epochs": 10,
    "training.batch_size": 512,
    "training.optimiser": "muon",
    "training.learning_rate": 0.01,
    "training.token_rate": 10,
    "training.weight_decay": 0.05,
    "training.decay": "linear",
}
_SMALL_TIGER = _SMALL_T5 | {
    # A third codebook mostly has one choice, which a small decoder spends its passes memorising.
    "tokenizer.rqvae_levels": 2,
    "tokenizer.rqvae_steps": 600,
}
_SMALL_LIGER = _SMALL_TIGER | {
    "history": 8,
    "text.with_hashed": True,
    "network.input_dropout": 0.2,
    "network.projection_widths": (256,),
    "training.epochs": 16,
    "training.token_rate": 3,  # faster, the codes drown the text, which is all that a cold item has
    "training.negatives": 512,
    "training.logq_correction": 0.1,  # a full one lets popular items crowd out the cold ones
}
_SMALL_RESID = _SMALL_T5 | {
    "tokenizer.balance_second_level": True,
    "tokenizer.gaoq_prefix_items": 1,  # a shallow T5 can't tell an item by a mix of coarse codes
    "tokenizer.anchor_rounds": 10,
    "tokenizer.famae_layers": 1,
    "tokenizer.famae_history": 10,
    "tokenizer.famae_steps": 500,
    "tokenizer.famae_batch_size": 1024,
    "tokenizer.famae_rate": 5e-3,
    "tokenizer.famae_negatives": 512,
}
# A run of a few minutes makes only a few passes. It can't overfit, and gains most from more steps.
_BRIEF_MINUTES = 15
_BRIEF = {"network.dropout": 0.0, "training.batch_size": 256}
# What `size = "small"` changes. The method, inputs, losses and inference stay the paper's.
SMALL_SIZES: dict[str, dict[str, Any]] = {
    "tiger": _SMALL_TIGER,
    "liger": _SMALL_LIGER,
    "resid": _SMALL_RESID,
    "chronosid": _SMALL_RESID,
    "liger-chrono": _SMALL_LIGER,
}


def build_config(
    settings: Mapping[str, object] | None = None,
    file: str | PathLike[str] | None = None,
    inherited: Mapping[str, object] | None = None,
) -> Config:
    """Lay a TOML file over its recipe, and `settings` (dotted or nested) over both.

    An earlier run's `inherited` settings stand in for the recipe, unless another is asked for.
    """
    given = _flatten(_read_toml(Path(file)) if file else {}) | _flatten(settings or {})
    if "text.encoder" in given:
        given = {"text.multilingual": False} | given
    if inherited and given.get("recipe", inherited["recipe"]) == inherited["recipe"]:
        given = _flatten(inherited) | given
    recipe = given.get("recipe", "tigon")
    if not isinstance(recipe, str) or recipe not in RECIPES:
        raise InputError(f"recipe: there is no {recipe!r}; choose from {', '.join(RECIPES)}")
    defaults = dict(RECIPES[recipe])
    if given.get("size") == "small":
        if recipe not in SMALL_SIZES:
            raise InputError(
                f"size: the {recipe} recipe is already sized for a CPU; "
                f"`small` is for {', '.join(SMALL_SIZES)}"
            )
        defaults |= SMALL_SIZES[recipe]
        if (
            isinstance(minutes := given.get("max_minutes"), int | float)
            and minutes < _BRIEF_MINUTES
        ):
            defaults |= _BRIEF
    if "training.epochs" in given:
        defaults.pop("training.steps", None)
    if given.get("network.sid_head") is False or given.get("network.dense_head") is False:
        defaults.pop("ranking.mode", None)
    return Config.from_settings(_nest(defaults | given))


def parse_setting(assignment: str) -> tuple[str, object]:
    """Read KEY=VALUE. The value is TOML, `unset`, or else plain text."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not (key and equals):
        raise InputError(f"--set {assignment}: write KEY=VALUE, such as training.epochs=5")
    try:
        return key, None if text == "unset" else tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key, text


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def _flatten(settings: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= _flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def _nest(flat: Mapping[str, object]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        table, dot, name = key.partition(".")
        if not dot:
            nested[key] = value
        elif isinstance(nested.setdefault(table, {}), dict):
            nested[table][name] = value
        else:
            raise InputError(f"{key}: `{table}` is also given a value of its own")
    return nested
