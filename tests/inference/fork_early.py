"""fork_early.py WEIGHTS PHOTO: fork again and again during a thread's first call, and print each child's answer."""

import os
import signal
import sys
import threading
import time
import warnings

from vgg16 import Classifier

warnings.simplefilter("ignore", DeprecationWarning)  # Python warns of any fork beside threads
weights, photo = sys.argv[1:]
classifier, children = Classifier(weights), []
first = threading.Thread(target=classifier.classify, args=[photo])
first.start()
while len(children) < 2 or (first.is_alive() and len(children) < 6):
    time.sleep(0.003 * 2 ** len(children))
    if not (child := os.fork()):
        signal.alarm(100)  # ends a child that hangs
        os.write(1, f"{classifier.classify(photo).predictions[0].index}\n".encode())
        os._exit(0)
    children.append(child)
sys.exit(any([os.waitpid(child, 0)[1] for child in children]))  # noqa: C419 - wait for them all
