"""Answer over HTTP, with a page at / for exploring the network.

examples:
  vgg16 serve
  curl --data-binary @photo.jpg 'http://127.0.0.1:8000/classify?top_k=3'
  vgg16 serve --host 0.0.0.0 --token-file secret.txt
"""

import logging
import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, suppress
from dataclasses import fields
from functools import partial
from typing import NoReturn

from vgg16.cli.messages import name_senses, notice
from vgg16.cli.models import add_engine, add_protocol, classifier_for
from vgg16.cli.options import positive
from vgg16.inference.classifier import Classifier
from vgg16.server import Limits, serve
from vgg16.server.running import DEFAULT_HOST, DEFAULT_PORT

_LIMITS = {
    "max_megabytes": "of one request",
    "max_megapixels": "of one image",
    "max_queue": "images waiting or being worked on",
    "timeout": "seconds for a client's headers, for its body, and to read the reply",
}


class _Terminated(BaseException):
    """SIGTERM came, and the accepted requests have been answered."""


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default=DEFAULT_HOST, help="default: %(default)s; others than loopback need a token")
    parser.add_argument("--port", type=int, default=DEFAULT_PORT, help="default: %(default)s; 0 picks a free one")
    parser.add_argument("--token-file", metavar="FILE", help="holds the clients' secret (default: $VGG16_TOKEN)")
    parser.add_argument("--allow-host", action="append", metavar="NAME", help="another name, such as a proxy's")
    parser.add_argument("-k", "--top-k", type=positive, default=5, metavar="N", help="for requests that don't say")
    parser.add_argument("--groups", metavar="WORD,WORD", help="for requests that don't say")
    add_engine(parser)
    add_protocol(parser)
    group = parser.add_argument_group("limits")
    for field in fields(Limits):
        flag, text = "--" + field.name.replace("_", "-"), f"{_LIMITS[field.name]} (default: %(default)s)"
        group.add_argument(flag, type=positive, default=field.default, metavar="N", help=text)


def run(options: Namespace, held: ExitStack) -> int:
    faults = logging.StreamHandler(sys.stderr)
    faults.setLevel(logging.ERROR)
    logging.getLogger("uvicorn.error").addHandler(faults)
    signal.signal(signal.SIGTERM, _terminate)
    with suppress(_Terminated):
        serve(
            partial(_classifier, options),
            host=options.host,
            port=options.port,
            token=_token_in(options.token_file) if options.token_file else None,
            allow_host=options.allow_host or (),
            limits=Limits(**{name: getattr(options, name) for name in _LIMITS}),
            on_ready=lambda url: notice(f"Serving on {url} (Ctrl-C stops)"),
        )
    return 0


def _classifier(options: Namespace) -> Classifier:
    classifier = classifier_for(options, sys.maxsize)  # a server runs long enough to repay a GPU's start
    name_senses(classifier.groups)
    return classifier


def _token_in(path: str) -> str:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read(4096).strip()


def _terminate(*_: object) -> NoReturn:
    raise _Terminated
