"""Write the default weights in the formats of the named rivals. Only those rivals need to be installed."""

import argparse
import os
import struct
from pathlib import Path

import numpy as np
import rival
import skimage.data

from vgg16 import Classifier
from vgg16.exporting.onnx_model import channels_first, onnx_model

NCNN_INT8_TAG = 0x000D4B38
CALIBRATION_PHOTOS = 100

os.environ["CI"] = "true"  # turns off the telemetry of OpenVINO and NNCF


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
            scale_term = 102 if requantise else 2  # ncnn's codes for scales with and without one for the output
            options = f"0={len(bias)} 8={scale_term if int8 else 0} 9={int(layer.relu)}"
            if layer.kind == "conv":
                lines.append(f"Convolution {ends} {options} 1=3 4=1 5=1 6={kernel.size}")
            else:
                lines.append(f"InnerProduct {ends} {options} 1=1 2={kernel.size}")
            if int8:
                factors = 127 / np.abs(kernel).max(axis=1)
                binary.write(struct.pack("<I", NCNN_INT8_TAG))
                binary.write(np.rint(kernel * factors[:, None]).astype(np.int8).tobytes())
                tail = [*bias, *factors, scale[layer.sources[0]]]
                if requantise:
                    tail.append(scale[layer.name])
            else:
                binary.write(struct.pack("<I", 0) + kernel.tobytes())
                tail = bias
            binary.write(np.array(tail, np.float32).tobytes())
    lines.append("Softmax softmax 1 1 fc8 probabilities 1=1")
    Path(f"{stem}.param").write_text("\n".join(["7767517", f"{len(lines)} {len(lines)}", *lines, ""]))


def onnx_file(classifier, folder):
    """The model that the other converters start from. It is written once."""
    import onnx

    file = folder / "model.onnx"
    if not file.exists():
        onnx.save(onnx_model(classifier.weights), file)
    return str(file)


def write_openvino(source, file, calibration=()):
    """In int8 if there are photos to calibrate on, and otherwise in float32."""
    import openvino

    model = openvino.Core().read_model(source)
    if calibration:
        import nncf

        model = nncf.quantize(model, nncf.Dataset(calibration, rival.pixels), subset_size=len(calibration))
    openvino.save_model(model, file, compress_to_fp16=False)


def write_mnn(source, file):
    import _tools  # MNN's converter; its own command installs a logging package and reports usage
    import MNN  # noqa: F401

    _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", source, "--MNNModel", str(file)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("rivals", nargs="+", choices=rival.RIVALS)
    parser.add_argument("--calibration", help="a flat folder of photos, which openvino-int8 needs")
    options = parser.parse_args()
    if "openvino-int8" in options.rivals and not options.calibration:
        parser.error("openvino-int8 needs --calibration")
    classifier, folder = Classifier(), options.folder
    folder.mkdir(parents=True, exist_ok=True)
    for name in options.rivals:
        _, file, _ = rival.RIVALS[name]
        match name:
            case "ncnn" | "ncnn-int8":
                write_ncnn(classifier, folder / name, int8=name == "ncnn-int8")
            case "onnxruntime":
                onnx_file(classifier, folder)
            case "openvino":
                write_openvino(onnx_file(classifier, folder), folder / file)
            case "openvino-int8":
                photos = rival.photos_in(options.calibration)[-CALIBRATION_PHOTOS:]
                write_openvino(onnx_file(classifier, folder), folder / file, photos)
            case "mnn":
                write_mnn(onnx_file(classifier, folder), folder / file)


if __name__ == "__main__":
    main()
