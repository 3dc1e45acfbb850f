"""The layer table as an ONNX model."""

from typing import Any

import numpy as np

from vgg16.errors import UsageError
from vgg16.exporting.recipes import recipe_in_words
from vgg16.model import architecture as table
from vgg16.model.architecture import Layer
from vgg16.text import printable
from vgg16.weights import Weights

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError as error:
    raise UsageError('ONNX export needs the onnx extra: run `pip install ".[onnx]"` in the project') from error

_MOST_PARAMETERS = 530_000_000  # in float32, with room for the rest: Protocol Buffers' limit is 2 GiB


def onnx_model(weights: Weights) -> Any:
    """From `input`, float32 (batch, rows, columns, 3) of RGB 0-255, to `probabilities`, or `pool5` with no head."""
    if (parameters := weights.architecture.parameters) > _MOST_PARAMETERS:
        raise UsageError(f"an .onnx file can't hold {parameters:,} parameters; use .keras for this model")
    graph, architecture = _Graph(weights), weights.architecture
    last = architecture.layers[architecture.output_layer]
    for layer in architecture.needed_for([last.name]):
        graph.add_layer(layer)
    if architecture.classes:
        ending = helper.make_node(architecture.activation.title(), [graph.tensors[last.name]], ["probabilities"])
    else:
        ending = helper.make_node("Transpose", [graph.tensors[last.name]], [last.name], perm=[0, 2, 3, 1])
    pixels = helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch", *architecture.layers["input"].shape])
    output = helper.make_tensor_value_info(ending.output[0], TensorProto.FLOAT, ["batch", *last.shape])
    nodes, constants = [*graph.nodes, ending], list(graph.constants.values())
    whole = helper.make_graph(nodes, architecture.name, [pixels], [output], constants)
    model = helper.make_model(whole, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    labels = "\n".join(printable(label.name) for label in weights.labels)
    helper.set_model_props(model, {"crop": weights.crop, "recipe": recipe_in_words(weights), "labels": labels})
    return model


class _Graph:
    """Works in channels-first order, as ONNX convolutions do."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.nodes: list[Any] = []
        self.constants: dict[str, Any] = {}
        centred = self.node("Sub", "input", self.constant("mean", np.array(weights.mean[::-1])))
        self.tensors = {"input": self.node("Transpose", centred, perm=[0, 3, 1, 2])}

    def constant(self, name: str, array: np.ndarray) -> str:
        self.constants[name] = numpy_helper.from_array(np.ascontiguousarray(array, np.float32), name)
        return name

    def integers(self, values: Any) -> str:
        return self.node("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def add_layer(self, layer: Layer) -> None:
        result = self._operation(layer, [self.tensors[name] for name in layer.sources])
        self.tensors[layer.name] = self.node("Relu", result) if layer.relu else result

    def _operation(self, layer: Layer, sources: list[str]) -> str:
        match layer.kind:
            case "conv" | "dense":
                return self._weighted(layer, sources[0])
            case "pool":
                return self.node("MaxPool", *sources, kernel_shape=[2, 2], strides=[2, 2])
            case "add" | "sigmoid":
                return self.node(layer.kind.title(), *sources)
            case "concat":
                return self.node("Concat", *sources, axis=1)
            case "average":
                return self.node("Flatten", self.node("GlobalAveragePool", *sources))
            case "max":
                return self.node("Flatten", self.node("GlobalMaxPool", *sources))
            case "features":
                epsilon = self.constant("epsilon", np.array(table.FEATURE_EPSILON))
                roots = [self.node("Sqrt", self.node("Add", source, epsilon)) for source in sources]
                return self.node("Concat", *(self.node("LpNormalization", root) for root in roots), axis=1)
            case "moments":
                return self._moments(layer, sources[0])
            case "lrn":
                alpha = table.LRN_ALPHA * table.LRN_WINDOW  # ONNX divides it by the window
                return self.node(
                    "LRN", *sources, size=table.LRN_WINDOW, bias=table.LRN_BIAS, alpha=alpha, beta=table.LRN_BETA
                )
            case _:
                raise ValueError(f"ONNX export can't write {layer.name}, a layer of kind {layer.kind!r}")

    def _moments(self, layer: Layer, source: str) -> str:
        """As the layer table describes it. `ratio`, the root squared over the matrix, tends to 1."""
        channels = self.weights.architecture.layers[layer.sources[0]].channels
        side = table.moment_channels(channels)
        used = self.node("Slice", source, *map(self.integers, ([0], [channels // side * side], [1])))
        folds = self.node("Reshape", used, self.integers([0, channels // side, side, -1]))
        cells = self.node("ReduceSum", folds, self.integers([1]), keepdims=0)
        products = self.node("MatMul", cells, self.node("Transpose", cells, perm=[0, 2, 1]))
        epsilon = self.constant("epsilon", np.array(table.FEATURE_EPSILON))
        trace = self.node("Add", self.node("ReduceSumSquare", cells, axes=[1, 2]), epsilon)
        root = ratio = self.node("Div", products, trace)

        def corrected(matrix: str, ratio: str) -> str:
            kept = self.node("Mul", matrix, self.constant("three_halves", np.array(1.5)))
            taken = self.node("Mul", self.node("MatMul", matrix, ratio), self.constant("half", np.array(0.5)))
            return self.node("Sub", kept, taken)

        for step in range(1, table.ROOT_STEPS + 1):
            root = corrected(root, ratio)
            if step < table.ROOT_STEPS:
                ratio = corrected(corrected(ratio, ratio), ratio)
        upper = self.node("Gather", self.node("Flatten", root), self.integers(np.flatnonzero(np.tri(side).T)), axis=1)
        squares = self.node("Add", self.node("ReduceSumSquare", upper, axes=[1]), epsilon)
        return self.node("Div", upper, self.node("Sqrt", squares))

    def _weighted(self, layer: Layer, source: str) -> str:
        kernel, bias = channels_first(self.weights, layer)
        names = self.constant(f"{layer.weights}.kernel", kernel), self.constant(f"{layer.weights}.bias", bias)
        if layer.kind == "conv":
            side = kernel.shape[-1]
            return self.node("Conv", source, *names, kernel_shape=[side] * 2, pads=[side // 2] * 4)
        return self.node("Gemm", self.node("Flatten", source), *names, transB=1)


def channels_first(weights: Weights, layer: Layer) -> tuple[np.ndarray, np.ndarray]:
    """The kernel as (out, in, rows, columns) or (out, in), taking RGB."""
    kernel, bias = weights[layer.weights]
    if layer.is_first:
        kernel = kernel[:, :, ::-1]
    if layer.kind == "conv":
        return kernel.transpose(3, 2, 0, 1), bias
    channels = weights.architecture.layers[layer.sources[0]].channels
    return kernel.reshape(-1, channels, len(bias)).transpose(2, 1, 0).reshape(len(bias), -1), bias
