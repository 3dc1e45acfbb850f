"""One warm Classifier.classify call beside ncnn in float32, taking turns in one process: warm_call.py PHOTO."""

import statistics
import sys
import time

import rival
from compare import HERE, rival_models

from vgg16 import Classifier

photo, classifier = sys.argv[1], Classifier()
ncnn = rival.load_ncnn(rival_models(HERE.parent / "build" / "rivals", ["ncnn"]), rival.CORES)
calls = {"vgg16-classify": lambda: classifier.classify(photo), "ncnn": lambda: ncnn(rival.pixels(photo))}
times = {name: [] for name in calls}
for _ in range(8):
    for name, call in calls.items():
        time.sleep(0.1)  # lets the other one's threads stop spinning
        for _ in range(5):
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
for name, seconds in times.items():
    print(f"{name}: {statistics.median(seconds) * 1000:.1f} ms")
