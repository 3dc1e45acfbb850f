"""Classify photos with one rival runtime, as its own users would: rival.py NAME MODEL_FOLDER PATH."""

import json
import os
import sys
import threading

import numpy as np
from PIL import Image

MEAN = np.array([123.675, 116.28, 103.53], np.float32)
CORES = len(os.sched_getaffinity(0))


def pixels(path):
    """torchvision's recipe in plain Pillow."""
    image = Image.open(path).convert("RGB")
    width, height = (side * 256 // min(image.size) for side in image.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    image = image.resize((width, height), Image.Resampling.BILINEAR).crop((left, top, left + 224, top + 224))
    return np.asarray(image, np.float32)[None]


def load_ncnn(folder, threads, stem="ncnn"):
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_bf16_storage = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.load_param(f"{folder}/{stem}.param")
    net.load_model(f"{folder}/{stem}.bin")

    def run(batch):
        planes = np.ascontiguousarray((batch[0] - MEAN).transpose(2, 0, 1))
        with net.create_extractor() as extractor:
            extractor.input("input", ncnn.Mat(planes).clone())
            return np.array(extractor.extract("probabilities")[1])

    return run


def load_mnn(folder, threads):
    import MNN

    interpreter = MNN.Interpreter(f"{folder}/model.mnn")
    session = interpreter.createSession({"numThread": threads, "precision": "high"})
    source = interpreter.getSessionInput(session)
    interpreter.resizeTensor(source, (1, 224, 224, 3))
    interpreter.resizeSession(session)

    def run(batch):
        source.copyFrom(MNN.Tensor(batch.shape, MNN.Halide_Type_Float, batch, MNN.Tensor_DimensionType_Caffe))
        interpreter.runSession(session)
        return np.array(interpreter.getSessionOutput(session).getNumpyData())

    return run


def load_openvino(folder, threads):
    os.environ["CI"] = "true"  # turns its telemetry off
    import openvino

    settings = {"CACHE_DIR": f"{folder}/openvino-cache", "INFERENCE_PRECISION_HINT": "f32"}
    model = openvino.Core().compile_model(f"{folder}/model.xml", "CPU", settings)
    return lambda batch: model(batch)[0]


def load_openvino_int8(folder, threads):
    """One stream a thread. Each thread that calls the result gets an inference request of its own."""
    os.environ["CI"] = "true"  # turns its telemetry off
    import openvino

    settings = {"CACHE_DIR": f"{folder}/openvino-cache", "NUM_STREAMS": threads}
    model = openvino.Core().compile_model(f"{folder}/model-int8.xml", "CPU", settings)
    local = threading.local()

    def run(batch):
        if not hasattr(local, "request"):
            local.request = model.create_infer_request()
        return local.request.infer(batch)[0]

    return run


def load_onnxruntime(folder, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(f"{folder}/model.onnx", options)
    return lambda batch: session.run(None, {"input": batch})[0]


# Each rival's loader, its model file, and its fastest layout for many photos:
#   processes  one single-threaded process a core, a photo at a time
#   streams    one thread a core, each of which decodes and runs its own batches of 4
#   batches    batches of 8, which the runtime spreads over the cores
RIVALS = {
    "openvino-int8": (load_openvino_int8, "model-int8.xml", "streams"),
    "ncnn-int8": (lambda folder, threads: load_ncnn(folder, threads, "ncnn-int8"), "ncnn-int8.param", "processes"),
    "ncnn": (load_ncnn, "ncnn.param", "processes"),
    "mnn": (load_mnn, "model.mnn", "processes"),
    "openvino": (load_openvino, "model.xml", "batches"),
    "onnxruntime": (load_onnxruntime, "model.onnx", "batches"),
}


def photos_in(path):
    return [os.path.join(path, file) for file in sorted(os.listdir(path))] if os.path.isdir(path) else [path]


def in_batches(files, size):
    return [files[start : start + size] for start in range(0, len(files), size)]


def classify(paths):
    shares = model(np.concatenate([pixels(path) for path in paths])).reshape(len(paths), -1)
    return [
        {"path": path, "predictions": [{"index": int(i), "probability": float(row[i])} for i in np.argsort(-row)[:5]]}
        for path, row in zip(paths, shares, strict=True)
    ]


if __name__ == "__main__":
    name, models, target = sys.argv[1:]
    load, _, layout = RIVALS[name]
    files = photos_in(target)
    if files[0].endswith(".heic"):
        import pillow_heif

        pillow_heif.register_heif_opener()
    if layout == "processes" and len(files) > 1:
        import multiprocessing

        # Forked after loading, so the model is prepared once.
        model = load(models, 1)
        batches = multiprocessing.get_context("fork").Pool(CORES).imap(classify, in_batches(files, 1))
    elif layout == "streams":
        from concurrent.futures import ThreadPoolExecutor

        streams = min(CORES, len(files))
        model = load(models, streams)
        batches = ThreadPoolExecutor(streams).map(classify, in_batches(files, 4))
    else:
        model = load(models, CORES)
        batches = map(classify, in_batches(files, 8))
    for records in batches:
        print("\n".join(map(json.dumps, records)))
