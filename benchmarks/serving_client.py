"""Starting a server on loopback, and a client that takes little of the CPU that it shares with it."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection

VGG16 = [sys.executable, "-m", "vgg16"]
_BOUNDARY = "0c4f3b1d7e9a4c62"
MULTIPART = {"Content-Type": f"multipart/form-data; boundary={_BOUNDARY}"}


@contextmanager
def started(command):
    """Yields the process and its port."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            ports = (re.search(r"Serving on http://127\.0\.0\.1:(\d+)", line) for line in process.stderr)
            yield process, int(next(filter(None, ports))[1])
        finally:
            process.terminate()


def connect(port):
    return HTTPConnection("127.0.0.1", port, timeout=120)


def form(name, data):
    head = f'--{_BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n\r\n'
    return head.encode() + data + f"\r\n--{_BOUNDARY}--\r\n".encode()


def post(connection, path, body, headers=MULTIPART):
    """The status and the JSON."""
    connection.request("POST", path, body, headers)
    reply = connection.getresponse()
    return reply.status, json.loads(reply.read())
