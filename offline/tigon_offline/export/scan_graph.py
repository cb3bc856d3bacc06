"""Builds the graph that `QuantisedScan` runs."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

from tigon_models.arrays import Floats
from tigon_offline.export.graphs import OPSET

# Rounding errors are even within a step. Two items' errors differ by less than this many steps,
# which is six standard deviations.
SLACK_STEPS = 6 * (2 / 12) ** 0.5

# Queries get 7 bits: with 8, processors without VNNI would saturate their 16-bit sums.
_GRAPH = f"""
<ir_version: 9, opset_import: ["" : {OPSET}]>
scan (float[batch, width] queries) => (float[batch, items] cosines, float[batch, 1] slacks)
<int64[1] last = {{1}}, float levels = {{63}}, uint8 zero = {{64}}, float offset = {{64}},
 float slack_steps = {{{SLACK_STEPS}}}, float tiny = {{1e-12}}>
{{
    sizes = Abs(queries)
    largest = ReduceMax(sizes, last)
    bounded = Max(largest, tiny)
    query_step = Div(bounded, levels)
    scaled = Div(queries, query_step)
    rounded = Round(scaled)
    shifted = Add(rounded, offset)
    bytes = Cast<to = {onnx.TensorProto.UINT8}>(shifted)
    sums = MatMulInteger(bytes, vectors, zero)
    floats = Cast<to = {onnx.TensorProto.FLOAT}>(sums)
    unit = Mul(query_step, vector_step)
    cosines = Mul(floats, unit)
    coarsest = Add(query_step, vector_step)
    slacks = Mul(coarsest, slack_steps)
}}
"""


def export_scan(unit_vectors: Floats, path: Path) -> None:
    step = np.abs(unit_vectors).max() / np.float32(127)
    model = parser.parse_model(_GRAPH)
    vectors = np.ascontiguousarray(np.round(unit_vectors / step).astype(np.int8).T)
    model.graph.initializer.append(numpy_helper.from_array(vectors, "vectors"))
    model.graph.initializer.append(numpy_helper.from_array(np.array(step), "vector_step"))
    path.write_bytes(model.SerializeToString())
