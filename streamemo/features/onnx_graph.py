"""Build an ONNX graph node by node, with its matrix products in int8."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from streamemo.arrays import Floats

# Weights use 7 bits: on AVX2 without VNNI, products of full 8-bit weights overflow their 16-bit
# sums, and the results would then depend on the CPU.
LARGEST_WEIGHT = 63
_FUSED = "com.microsoft"


class Graph:
    """`weights` are named as in PyTorch."""

    def __init__(self, weights: dict[str, Floats], quantised: bool = True) -> None:
        self.weights, self._quantised = weights, quantised
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node. Inputs are names or constants; returns the name of its output."""
        output = f"node{len(self._nodes)}"
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        self._nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def affine(self, *names: str) -> tuple[Floats, Floats]:
        """The matrices and biases of these layers, side by side."""
        matrices = [self.weights[f"{name}.weight"] for name in names]
        no_bias = np.zeros(len(matrices[0]), np.float32)
        biases = [self.weights.get(f"{name}.bias", no_bias) for name in names]
        return np.concatenate(matrices).T, np.concatenate(biases)

    def linear(self, x: str, matrix: Floats, bias: Floats) -> str:
        if not self._quantised:
            return self.op("Add", self.op("MatMul", x, matrix), bias)
        step = np.abs(matrix).max(axis=0) / LARGEST_WEIGHT + np.float32(1e-12)
        whole = np.round(matrix / step).astype(np.int8)
        return self.op("DynamicQuantizeMatMul", x, whole, step, "", bias, domain=_FUSED)

    def attention(self, packed: str, width: int, n_heads: int) -> str:
        """`packed` has the queries, keys and values side by side."""
        qkv = [self.op("Slice", packed, [n * width], [(n + 1) * width], [2]) for n in range(3)]
        return self.op("MultiHeadAttention", *qkv, num_heads=n_heads, domain=_FUSED)

    def gelu(self, x: str) -> str:
        return self.op("Gelu", x, domain=_FUSED)

    def serialise(self, given: str, **outputs: str) -> bytes:
        """`given` names its input, which is a matrix."""
        self._nodes += [helper.make_node("Identity", [x], [name]) for name, x in outputs.items()]
        matrix = helper.make_tensor_value_info(given, TensorProto.FLOAT, ["rows", "columns"])
        results = [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in outputs]
        graph = helper.make_graph(self._nodes, "encoder", [matrix], results, self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        return bytes(model.SerializeToString())

    def _constant(self, value: Any) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
