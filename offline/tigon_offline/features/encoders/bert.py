"""Writes a BERT's published weights as an ONNX graph, so that serving needs no torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from tigon_offline.features.encoders.modules import UnsupportedEncoder

_SUPPORTED = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}


def check_supported(config: Mapping[str, Any]) -> None:
    for key, wanted in _SUPPORTED.items():
        if (found := config.get(key, wanted)) != wanted:
            raise UnsupportedEncoder(
                f"has no model.onnx, and Tigon converts only plain BERTs ({key} is {found})"
            )


class _Graph:
    def __init__(self, weights: Mapping[str, NDArray[Any]], config: Mapping[str, Any]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._weights = {name.removeprefix("bert."): each for name, each in weights.items()}
        self._config = config

    def add(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"value_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, values: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(values, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def _weight(self, name: str) -> NDArray[np.float32]:
        return self._weights[name].astype(np.float32)

    def _linear(self, states: str, name: str) -> str:
        product = self.add("MatMul", states, self._weight(f"{name}.weight").T)
        return self.add("Add", product, self._weight(f"{name}.bias"))

    def _add_and_norm(self, first: str, second: str, name: str) -> str:
        weights = (self._weight(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        epsilon = self._config.get("layer_norm_eps", 1e-12)
        return self.add(
            "LayerNormalization", self.add("Add", first, second), *weights, epsilon=epsilon
        )

    def embed(self) -> str:
        # In 16 bits, as a multilingual vocabulary is most of its model.
        table = self._weights["embeddings.word_embeddings.weight"].astype(np.float16)
        words = self.add("Cast", self.add("Gather", table, "input_ids"), to=TensorProto.FLOAT)
        positions = self._weight("embeddings.position_embeddings.weight")
        positions += self._weight("embeddings.token_type_embeddings.weight")[0]
        length = self.add("Shape", "input_ids", start=1)
        used = self.add("Slice", positions, np.array([0]), length)
        return self._add_and_norm(words, used, "embeddings")

    def padding_bias(self) -> str:
        mask = self.add("Unsqueeze", "attention_mask", np.array([1, 2]))
        is_real = self.add("Cast", mask, to=TensorProto.BOOL)
        return self.add("Where", is_real, np.array(0, np.float32), np.array(-1e9, np.float32))

    def layer(self, states: str, bias: str, name: str) -> str:
        heads, width = self._config["num_attention_heads"], self._config["hidden_size"]

        def by_head(part: str, order: list[int]) -> str:
            projected = self._linear(states, f"{name}.attention.self.{part}")
            split = self.add("Reshape", projected, np.array([0, 0, heads, -1]))
            return self.add("Transpose", split, perm=order)

        scores = self.add("MatMul", by_head("query", [0, 2, 1, 3]), by_head("key", [0, 2, 3, 1]))
        scores = self.add("Mul", scores, np.array((width / heads) ** -0.5, np.float32))
        attention = self.add("Softmax", self.add("Add", scores, bias))
        mixed = self.add("MatMul", attention, by_head("value", [0, 2, 1, 3]))
        mixed = self.add("Transpose", mixed, perm=[0, 2, 1, 3])
        mixed = self.add("Reshape", mixed, np.array([0, 0, width]))
        attended = self._linear(mixed, f"{name}.attention.output.dense")
        states = self._add_and_norm(attended, states, f"{name}.attention.output")
        hidden = self.add("Gelu", self._linear(states, f"{name}.intermediate.dense"))
        return self._add_and_norm(
            self._linear(hidden, f"{name}.output.dense"), states, f"{name}.output"
        )


def bert_as_onnx(weights: Mapping[str, NDArray[Any]], config: Mapping[str, Any]) -> bytes:
    """The graph gives each token's state. It runs on a CPU only, so opset 20 is no hindrance."""
    graph = _Graph(weights, config)
    states, bias = graph.embed(), graph.padding_bias()
    for number in range(config["num_hidden_layers"]):
        states = graph.layer(states, bias, f"encoder.layer.{number}")
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["texts", "tokens"])
        for name in ("input_ids", "attention_mask")
    ]
    output = helper.make_tensor_value_info(states, TensorProto.FLOAT, ["texts", "tokens", None])
    whole = helper.make_graph(graph.nodes, "bert", inputs, [output], graph.constants)
    model = helper.make_model(whole, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    return bytes(model.SerializeToString())
