"""Send a server of our own, on loopback, good and bad requests for minutes. Checks each reply, and reports memory."""

import argparse
import io
import random
import signal
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
from PIL import Image
from serving_client import MULTIPART, VGG16, connect, form, post, started

from vgg16 import Classifier, embed

TIMEOUT, MEGABYTES, QUEUE = 5, 8, 24
LIMITS = ["--timeout", str(TIMEOUT), "--max-megabytes", str(MEGABYTES), "--max-queue", str(QUEUE)]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path, help="a folder, of which the first 50 are used")
parser.add_argument("--weights")
parser.add_argument("--minutes", type=float, default=10)
parser.add_argument("--rate", type=float, default=15, help="requests a second, besides a burst of 60 every 15 s")
options = parser.parse_args()


def blank_png(side):
    file = io.BytesIO()
    Image.new("1", (side, side)).save(file, "PNG")
    return file.getvalue()


photos = [path.read_bytes() for path in sorted(options.photos.iterdir())[:50]]
photos.append(blank_png(2500))  # large enough to be decoded apart from the batches
too_many_pixels = blank_png(9000)
classifier = Classifier(options.weights)
answers = [result.as_dict()["predictions"] for result in classifier.classify_many(photos)]
vectors = [embedding.vector for embedding in embed(classifier, photos)]
assert len({str(answer) for answer in answers}) == len(photos), "a crossed reply could go unseen"


def ask(path, body, headers=MULTIPART):
    with closing(connect(port)) as connection:
        return post(connection, path, body, headers)


def multipart(number, place):
    top_k = 1 + number % 5
    status, reply = ask(f"/classify?top_k={top_k}", form(number, photos[place]))
    return status, status == 200 and (reply["path"], reply["predictions"]) == (str(number), answers[place][:top_k])


def body(number, place):
    status, reply = ask("/classify", photos[place], {})
    return status, status == 200 and reply["predictions"] == answers[place]


def embedding(number, place):
    status, reply = ask("/embed", photos[place], {})
    return status, status == 200 and np.array_equal(np.float32(reply["embedding"]), vectors[place])


def page(number, place):
    status, reply = ask(f"/page/{('answer', 'heat', 'times', 'maps')[number % 4]}", form(number, photos[place]))
    return status, status == 200 and reply["path"] == str(number)


def refused(wanted, reason, *request):
    status, reply = ask(*request)
    return status, status == wanted and reason in reply["error"]


def raw(data, waits):
    """What comes back before the server hangs up."""
    with socket.create_connection(("127.0.0.1", port), timeout=6 * TIMEOUT) as connection:
        connection.sendall(data)
        return connection.makefile("rb").read() if waits else b""


def start_of_request(place, sent):
    head = f"POST /classify HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(photos[place])}\r\n\r\n"
    return head.encode() + photos[place][:sent]


def stalled_body(number, place):
    status = int(raw(start_of_request(place, 100), waits=True).split()[1])
    return status, status == 408


# Each kind's share of the requests, and what sends one and gives its status and whether the reply was right.
KINDS = {
    "multipart": (35, multipart),
    "body": (20, body),
    "embed": (10, embedding),
    "page": (4, page),
    "cut short": (7, lambda n, p: refused(422, "cut short", "/classify", form(n, photos[p][: len(photos[p]) // 2]))),
    "not an image": (7, lambda n, p: refused(422, "not an image", "/classify", form(n, b"hello" * 999))),
    "many pixels": (3, lambda n, p: refused(413, "megapixels", "/classify", form(n, too_many_pixels))),
    "many bytes": (1, lambda n, p: refused(413, "MB", "/classify", bytes(MEGABYTES * 10**6 + 1), {})),
    "wrong option": (3, lambda n, p: refused(400, "top_k", "/classify?top_k=0", photos[p], {})),
    "other site": (3, lambda n, p: refused(403, "site", "/classify", photos[p], {"Origin": "null"})),
    "stalled body": (1, stalled_body),
    "stalled headers": (1, lambda n, p: (0, raw(b"POST /classify HT", waits=True) == b"")),
    "hung up": (5, lambda n, p: (0, raw(start_of_request(p, n % 2 * 10**9 + 100), waits=False) == b"")),
}


def attempt(kind, number, place):
    try:
        status, is_right = KINDS[kind][1](number, place)
    except Exception as error:
        return kind, f"LOST ({error!r})"
    return kind, "right" if is_right else "503" if status == 503 else f"WRONG ({status})"


command = [*VGG16, "serve", "--port", "0", *LIMITS, *(["--weights", options.weights] if options.weights else [])]
with started(command) as (process, port), ThreadPoolExecutor(128) as pool:
    server, chance, attempts = psutil.Process(process.pid), random.Random(0), []
    start, samples = time.monotonic(), []
    for second in range(round(options.minutes * 60)):
        count = round(options.rate) + (60 if second % 15 == 7 else 0)
        for kind in chance.choices(list(KINDS), [share for share, _ in KINDS.values()], k=count):
            attempts.append(pool.submit(attempt, kind, len(attempts), chance.randrange(len(photos))))
        time.sleep(max(0, start + second + 1 - time.monotonic()))
        samples.append((server.memory_info().rss / 10**6, server.num_fds(), server.num_threads()))
        if len(samples) % 60 == 0:
            figures = len(samples) // 60, *np.median(samples[-60:], axis=0)
            print("minute {}: median {:.0f} MB, {:.0f} open files, {:.0f} threads".format(*figures), flush=True)
    tally = Counter(done.result() for done in attempts)
    print(f"the server used {sum(server.cpu_times()[:2]) / (time.monotonic() - start):.2f} of a core")
    process.send_signal(signal.SIGTERM)
    log = process.stderr.read()
    print(f"{len(attempts):,} requests; exit status {process.wait()}; {len(log)} characters logged")
for (kind, outcome), count in sorted(tally.items()):
    print(f"{kind:16}{count:7,} {outcome}")
assert {outcome for _, outcome in tally} <= {"right", "503"} and not log and process.returncode == 0, log
