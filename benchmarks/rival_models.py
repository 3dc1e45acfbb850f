"""Write the default weights in each rival's own format."""

import os
import struct
import sys
from pathlib import Path

import numpy as np
import onnx
import skimage.data

from vgg16 import Classifier
from vgg16.onnx_model import channels_first, onnx_model

NCNN_INT8_TAG = 0x000D4B38


def write_ncnn(classifier, stem, int8):
    """The wheel has no converter. The int8 model has what ncnn2int8 writes: scales and fused requantising."""
    weights = classifier.weights
    layers = list(weights.architecture.layers.values())[1:]
    traces = [classifier.trace(photo()) for photo in (skimage.data.chelsea, skimage.data.coffee, skimage.data.rocket)]
    scale = {same[0].name: 127 / max(t.output.max() for t in same) for same in zip(*traces, strict=True)}
    scale["input"] = 127 / (255 - min(weights.mean))
    lines = ["Input input 0 1 input"]
    with open(f"{stem}.bin", "wb") as binary:
        for layer, after in zip(layers, [*layers[1:], None], strict=True):
            ends = f"{layer.name} 1 1 {layer.sources[0]} {layer.name}"
            if layer.kind == "pool":
                lines.append(f"Pooling {ends} 0=0 1=2 2=2")
                continue
            kernel, bias = channels_first(weights, layer)
            kernel = kernel.reshape(len(bias), -1)
            requantise = int8 and layer.kind == "conv" and after.kind == "conv"
            options = f"0={len(bias)} 8={2 * int8 + 100 * requantise} 9={int(layer.relu)}"
            if layer.kind == "conv":
                lines.append(f"Convolution {ends} {options} 1=3 4=1 5=1 6={kernel.size}")
            else:
                lines.append(f"InnerProduct {ends} {options} 1=1 2={kernel.size}")
            if int8:
                factors = 127 / np.abs(kernel).max(axis=1)
                binary.write(struct.pack("<I", NCNN_INT8_TAG))
                binary.write(np.rint(kernel * factors[:, None]).astype(np.int8).tobytes())
                tail = [*bias, *factors, scale[layer.sources[0]], *[scale[layer.name]] * requantise]
            else:
                binary.write(struct.pack("<I", 0) + kernel.tobytes())
                tail = bias
            binary.write(np.array(tail, np.float32).tobytes())
    lines.append("Softmax softmax 1 1 fc8 probabilities 1=1")
    Path(f"{stem}.param").write_text("\n".join(["7767517", f"{len(lines)} {len(lines)}", *lines, ""]))


def write_models(folder):
    classifier = Classifier()
    write_ncnn(classifier, folder / "ncnn", int8=False)
    write_ncnn(classifier, folder / "ncnn-int8", int8=True)
    source = str(folder / "model.onnx")
    onnx.save(onnx_model(classifier.weights), source)

    os.environ["CI"] = "true"  # turns OpenVINO's telemetry off
    import openvino

    openvino.save_model(openvino.Core().read_model(source), folder / "model.xml", compress_to_fp16=False)

    import _tools  # MNN's converter; its own command installs a logging package and reports usage
    import MNN  # noqa: F401

    _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", source, "--MNNModel", str(folder / "model.mnn")])


if __name__ == "__main__":
    write_models(Path(sys.argv[1]))
