"""A real server on loopback, in a process of its own."""

import re
import socket
import subprocess
from contextlib import contextmanager

import httpx
from helpers import VGG16

TOKEN = "a-secret-of-some-length"


@contextmanager
def running(weights, *words, **options):
    """Yields a client, whose `process` is the server's."""
    command = [*VGG16, "serve", "--port", "0", "--weights", weights, *map(str, words)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            line = process.stderr.readline()
            match = re.match(r"Serving on (http://127\.0\.0\.1:\d+) ", line)
            assert match, line
            with httpx.Client(base_url=match[1], timeout=120, trust_env=False) as client:
                client.process = process
                yield client
        finally:
            process.kill()


def begin(client, data):
    """A connection that has sent these bytes."""
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=120)
    connection.sendall(data)
    return connection


def head(length, extra=""):
    return f"POST /classify HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n{extra}\r\n".encode()


def rest_of(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read()
