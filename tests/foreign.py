"""Classifiers in other people's formats, which tests make for themselves."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

FLOAT, UINT8 = onnx.TensorProto.FLOAT, onnx.TensorProto.UINT8


def colour_onnx(path, weights, bias=0, shape=("n", 3, 32, 32), dtype=FLOAT, last=None, **metadata):
    """Write a linear model of each channel's mean. `weights` is (channels, outputs)."""
    weights = np.array(weights, np.float32)
    axes = [1, 2] if shape[3] == len(weights) else [2, 3]
    nodes = [
        helper.make_node("Cast", ["x"], ["pixels"], to=FLOAT),
        helper.make_node("ReduceMean", ["pixels"], ["means"], axes=axes, keepdims=0),
        helper.make_node("Gemm", ["means", "weights", "bias"], ["scores"]),
        helper.make_node(last or "Identity", ["scores"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "colour",
        [helper.make_tensor_value_info("x", dtype, shape)],
        [helper.make_tensor_value_info("y", FLOAT, [shape[0], weights.shape[1]])],
        [
            numpy_helper.from_array(weights, "weights"),
            numpy_helper.from_array(np.zeros(weights.shape[1], np.float32) + bias, "bias"),
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path
