"""The usual FastAPI wrapper round ONNX Runtime, on loopback: serving_rival.py MODEL_FOLDER."""

import socket
import sys

import numpy as np
import rival
import uvicorn
from fastapi import FastAPI, UploadFile

model = rival.load_onnxruntime(sys.argv[1], rival.CORES)
app = FastAPI()


@app.post("/classify")
def classify(file: UploadFile):
    shares = model(rival.pixels(file.file))[0]
    best = np.argsort(-shares)[:5]
    return {"path": file.filename, "predictions": [{"index": int(i), "probability": float(shares[i])} for i in best]}


listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"Serving on http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=600)).run([listener])
