"""Reads sentence-transformers' configuration files."""

import json
from typing import Any

from safetensors.numpy import load_file

from tigon_models.arrays import Floats
from tigon_models.text.pipeline import ACTIVATIONS, NORMALISE, POOLING_FILE, POOLINGS, Pipeline
from tigon_offline.features.encoders.hub import Locate

# Before 5.4, each pooling had a flag. Their vectors are joined in this order.
_FLAGS = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}


class UnsupportedEncoder(Exception):
    """Its message goes on from the encoder's name."""


def read_json(locate: Locate, *names: str) -> Any:
    path = next(filter(None, map(locate, names)), None)
    return json.loads(path.read_bytes()) if path else {}


def read_pipeline(locate: Locate, prefix: str | None) -> tuple[Pipeline, dict[str, Floats]]:
    """Return the pipeline, and its dense layers' weights."""
    pooling = read_json(locate, "1_Pooling/config.json", POOLING_FILE)
    layers: list[str] = []
    weights: dict[str, Floats] = {}
    for module in read_json(locate, "modules.json"):
        kind, folder = module["type"].rpartition(".")[2], module["path"]
        if kind == "Pooling":
            pooling = read_json(locate, f"{folder}/config.json")
        elif kind == "Dense":
            activation, found = _dense(locate, folder)
            weights |= {f"{len(layers)}.{name}": values for name, values in found.items()}
            layers.append(activation)
        elif kind == NORMALISE:
            layers.append(kind)
        elif kind != "Transformer" or folder:
            raise UnsupportedEncoder(f"has a module that Tigon can't run: {folder or kind}")
    if layers[-1:] == [NORMALISE]:  # every embedding is normalised in the end
        layers.pop()
    if prefix is None:
        model = read_json(locate, "config_sentence_transformers.json")
        prefix = model.get("prompts", {}).get(model.get("default_prompt_name")) or ""
    if prefix and not pooling.get("include_prompt", True):
        raise UnsupportedEncoder("leaves its prompt out of the pooling, which Tigon can't")
    transformer = read_json(locate, "sentence_bert_config.json")
    pipeline = Pipeline(
        prefix=prefix,
        lower_case=bool(transformer.get("do_lower_case")),
        max_tokens=transformer.get("max_seq_length"),
        poolings=_poolings(pooling),
        layers=tuple(layers),
    )
    return pipeline, weights


def _poolings(config: dict[str, Any]) -> tuple[str, ...]:
    flagged = [name for name, flag in _FLAGS.items() if config.get(f"pooling_mode_{flag}")]
    modes = config.get("pooling_mode") or flagged or "mean"
    names = (modes,) if isinstance(modes, str) else tuple(modes)
    if unknown := set(names) - POOLINGS.keys():
        raise UnsupportedEncoder(f"pools by {', '.join(sorted(unknown))}, which Tigon can't")
    return names


def _dense(locate: Locate, folder: str) -> tuple[str, dict[str, Floats]]:
    config = read_json(locate, f"{folder}/config.json")
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in ACTIVATIONS:
        raise UnsupportedEncoder(f"has a {activation} in {folder}, which Tigon can't run")
    if config.get("use_residual") or config.get("module_input_name") == "token_embeddings":
        raise UnsupportedEncoder(f"has more than a plain dense layer in {folder}")
    if (path := locate(f"{folder}/model.safetensors")) is None:
        raise UnsupportedEncoder(f"has no {folder}/model.safetensors, and Tigon opens no pickle")
    weights = load_file(path).items()
    return activation, {name.removeprefix("linear."): v.astype("float32") for name, v in weights}
