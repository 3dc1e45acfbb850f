"""The HTTP interface, as its clients meet it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import jsonschema
import numpy as np
import openapi_spec_validator
import pytest
from helpers import CAT, blobs, encoded, plain_scores, random_weights, rows, run, softmax
from PIL import Image
from serving import TOKEN, begin, head, rest_of, running
from starlette.testclient import TestClient

from vgg16 import Architecture, Classifier, embed
from vgg16.errors import UsageError
from vgg16.server import Limits
from vgg16.server.access import Access
from vgg16.server.app import make_app
from vgg16.server.limits import Refusal

PHOTO = CAT.read_bytes()


@pytest.fixture(scope="module")
def client(tiny_file):
    with running(tiny_file, "--max-megabytes", 2, "--max-megapixels", 8) as client:
        yield client


def in_process(classifier, token=None, **limits):
    return TestClient(make_app(classifier, Access("127.0.0.1", token), Limits(**limits)), "http://localhost")


def test_a_body_and_an_upload_get_the_command_lines_row(client, tiny_file):
    [row] = rows(run("classify", CAT, "--weights", tiny_file, "--format", "jsonl").out)
    assert client.post("/classify", content=PHOTO).json() == row | {"path": None}
    assert client.post("/classify", content=iter([PHOTO[:99], PHOTO[99:]])).json() == row | {"path": None}
    assert client.post("/classify", files={"any": ("猫.jpg", PHOTO)}).json() == row | {"path": "猫.jpg"}


def test_each_request_has_its_own_top_k_and_groups(client, tiny):
    shares = softmax(plain_scores(tiny.weights, tiny.network_input(CAT)[None]))[0]
    listed = client.post("/classify?top_k=99", content=PHOTO).json()["predictions"]
    assert [p["probability"] for p in listed] == pytest.approx(sorted(shares, reverse=True), abs=0.005)
    grouped = client.post("/classify", files={"file": PHOTO}, data={"groups": "thing 2", "top_k": ""}).json()
    found = {p["label"]: p["probability"] for p in grouped["predictions"]}
    assert found == pytest.approx({"thing 2": shares[2], "other": 1 - shares[2]}, abs=0.005)


def test_embeddings_are_the_librarys(client, tiny):
    for options in {}, {"layer": "pool4,predictions", "pool": "max"}:
        [expected] = embed(tiny, [CAT], **options)
        assert client.post("/embed", params=options, content=PHOTO).json()["embedding"] == expected.vector.tolist()


def test_the_replies_match_a_valid_openapi_description(client):
    api = client.get("/openapi.json").json()
    openapi_spec_validator.validate(api)
    assert set(api["paths"]) == {"/classify", "/embed", "/health", "/model"}
    for path, methods in api["paths"].items():
        [(method, operation)] = methods.items()
        for body in [PHOTO, b"junk"] if method == "post" else [None]:
            reply = client.request(method, path, content=body)
            described = operation["responses"][str(reply.status_code)]["content"]["application/json"]["schema"]
            jsonschema.validate(reply.json(), described)
            assert reply.is_error or set(reply.json()) <= set(described["properties"])


def test_many_clients_each_get_their_own_answer(client, tiny):
    bodies = [b"junk" if n % 5 == 0 else encoded(blobs(n), "PNG") for n in range(60)]
    bodies.append(encoded(blobs(0, (2100, 2100)), "JPEG", progressive=True))  # decoded apart from the batches
    with ThreadPoolExecutor(16) as pool:
        found = list(pool.map(lambda body: client.post("/classify", content=body).json(), bodies))
    assert found == [result.as_dict() for result in tiny.classify_many(bodies)]


@pytest.mark.parametrize(
    ("path", "request_parts", "status", "reason"),
    [
        ("/classify", {"content": PHOTO[:3000]}, 422, "cut short"),
        ("/classify", {"content": PHOTO[:30]}, 422, "cut short"),
        ("/embed", {"content": b""}, 422, "file is empty"),
        ("/classify", {"content": str(CAT)}, 422, "not an image"),
        ("/classify", {"params": {"path": str(CAT)}}, 400, "no option 'path'"),
        ("/classify", {"files": {"file": (None, str(CAT))}}, 400, "holds no file"),
        ("/classify", {"files": {"a": PHOTO, "b": PHOTO}}, 400, "one file"),
        ("/classify", {"content": PHOTO, "headers": {"Content-Type": "multipart/form-data; boundary=x"}}, 400, "one"),
        ("/classify", {"content": encoded(Image.new("1", (3000, 3000)), "PNG")}, 413, "8 megapixels"),
        ("/classify", {"content": bytes(2_000_001)}, 413, "2 MB"),
        ("/classify", {"content": iter([bytes(10**6)] * 3)}, 413, "2 MB"),
        ("/classify?top_k=0", {"content": PHOTO}, 400, "`top_k` must be"),
        ("/classify?top_k=two", {"content": PHOTO}, 400, "`top_k` must be"),
        ("/classify?top_k=1&top_k=2", {"content": PHOTO}, 400, "one value"),
        ("/classify?groups=unicorn", {"content": PHOTO}, 400, "unicorn"),
        ("/classify?groups=" + "a" * 2001, {"content": PHOTO}, 400, "2,000 characters"),
        ("/embed?layer=fc9", {"content": PHOTO}, 400, "fc7"),
        ("/embed?pool=sum", {"content": PHOTO}, 400, "average"),
        ("/embed?layer=" + "conv1_1," * 4 + "fc7", {"content": PHOTO}, 400, "limit of 131,072"),
        ("/classify", {"content": PHOTO, "headers": {"Host": "site.example"}}, 403, "Host"),
        ("/classify", {"content": PHOTO, "headers": {"Origin": "http://site.example"}}, 403, "other sites"),
        ("/nothing", {}, 404, "openapi.json"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_gets_the_reason(client, path, request_parts, status, reason):
    reply = client.post(path, **request_parts)
    assert reply.status_code == status and reason in reply.json()["error"]
    assert client.get("/health").json() == {"status": "ok", "queued": 0}


def test_a_client_that_sends_all_before_it_reads_still_gets_the_reason(client):
    with pytest.raises(urllib.error.HTTPError) as caught:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{client.base_url}/classify", bytes(10**7))
    assert "limit of 2 MB" in json.load(caught.value)["error"]


@pytest.mark.parametrize(
    ("listening_on", "host", "origin", "is_allowed"),
    [
        ("127.0.0.1", "LOCALHOST:9000", "http://localhost:9000", True),
        ("127.0.0.1", "[::1]:8000", None, True),
        ("127.0.0.1", "photos.example", "https://photos.example", True),
        ("127.0.0.1", "localhost:8000", "http://localhost:3000", False),
        ("127.0.0.1", "localhost", "null", False),
        ("127.0.0.1", "localhost.site.example", None, False),
        ("127.0.0.1", "site.example@localhost", None, False),
        ("127.0.0.1", "192.0.2.1", None, False),
        ("127.0.0.1", "", None, False),
        ("0.0.0.0", "192.0.2.1:8000", "http://192.0.2.1:8000", True),
        ("0.0.0.0", "site.example", "http://site.example", False),
    ],
)
def test_which_hosts_and_origins_are_ours(listening_on, host, origin, is_allowed):
    try:
        Access(listening_on, TOKEN, ["photos.example"]).check_site(host, origin)
    except Refusal:
        assert not is_allowed
    else:
        assert is_allowed


@pytest.mark.parametrize(
    "arguments", [("0.0.0.0", None), ("::", None), ("127.0.0.1", None, ["a.example"]), ("::1", ""), ("::", "short")]
)
def test_letting_others_in_needs_a_real_token(arguments):
    with pytest.raises(UsageError, match="token"):
        Access(*arguments)


def test_a_token_guards_all_but_the_page_and_health(tiny):
    with in_process(tiny, TOKEN) as client:
        for route in client.app.routes:
            method = "POST" if "POST" in route.methods else "GET"
            is_public = route.path in ("/", "/page.js", "/page.css", "/health")
            for given in "", f"Bearer {TOKEN}x", TOKEN, f"Bearer {TOKEN}":
                status = client.request(method, route.path, content=PHOTO, headers={"Authorization": given}).status_code
                assert status == (200 if is_public or given == f"Bearer {TOKEN}" else 401), route.path


def test_a_server_that_cannot_start_says_why(client, workdir):
    for words, environment, message in [
        (["--port", client.base_url.port], {}, "already in use; change --port"),
        (["--port", 0], {"VGG16_TOKEN": "short"}, "16 to"),
        (["--port", 0, "--allow-host", "a.example"], {}, "--allow-host lets other machines in"),
    ]:
        done = run("serve", *words, env=os.environ | environment)
        assert done.returncode == 2 and message in done.err
    script = "import sys; sys.modules['uvicorn'] = None; import vgg16; vgg16.serve(port=0)"
    assert (
        "needs the serve extra" in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr.decode()
    )


def test_a_large_upload_never_touches_the_disk(tiny, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    with in_process(tiny) as client:
        assert client.post("/classify", files={"file": encoded(blobs(0, (900, 900)), "BMP")}).status_code == 200


def test_a_full_queue_refuses_at_once_and_loses_nothing(tiny, monkeypatch):
    with in_process(tiny, max_queue=1) as client, ThreadPoolExecutor() as pool:
        entered, go_on, engine_run = threading.Event(), threading.Event(), tiny._engine.run
        monkeypatch.setattr(tiny._engine, "run", lambda *given: (entered.set(), go_on.wait(60), engine_run(*given))[2])
        accepted = pool.submit(client.post, "/classify", content=PHOTO)
        assert entered.wait(60)
        refused, health = client.post("/classify", content=PHOTO), client.get("/health").json()
        go_on.set()
        assert (refused.status_code, refused.headers["Retry-After"], health["queued"]) == (503, "1", 1)
        assert (
            accepted.result().json() == client.post("/classify", content=PHOTO).json() == tiny.classify(PHOTO).as_dict()
        )


def test_a_model_with_no_head_embeds_and_shows_its_layers():
    weights = replace(random_weights(Architecture(classes=0, head="none", size=32, width=1 / 8)), labels=())
    with in_process(Classifier(weights)) as client:
        assert "no head" in client.post("/classify", content=PHOTO).json()["error"]
        assert np.shape(client.post("/embed", content=PHOTO).json()["embedding"]) == (64,)
        assert client.post("/page/answer", content=PHOTO).json()["predictions"] == []


def test_slow_clients_are_dropped_and_keep_nobody_out(tiny_file):
    with running(tiny_file, "--timeout", 2, "--max-queue", 1, "--max-megabytes", 1) as client:
        silent, in_headers, in_body = (begin(client, data) for data in (b"", b"POST /cla", head(99) + b"abc"))
        assert client.post("/classify", content=PHOTO).status_code == 200
        holders = [begin(client, head(10**6, "Connection: close\r\n") + bytes(999_999)) for _ in range(9)]
        assert rest_of(silent) == rest_of(in_headers) == b"" and rest_of(in_body).startswith(b"HTTP/1.1 408")
        assert {holder.recv(12) for holder in holders} == {b"HTTP/1.1 408", b"HTTP/1.1 503"}
        assert client.post("/classify", content=PHOTO).status_code == 200


def test_sigterm_finishes_what_was_accepted_and_nothing_is_logged(tiny_file, tiny):
    with running(tiny_file) as client:
        client.post("/classify", files={"file": ("private.jpg", PHOTO[:500])})
        begin(client, head(len(PHOTO)) + PHOTO[:500]).close()
        idle, accepted = begin(client, b""), begin(client, head(len(PHOTO), "Expect: 100-continue\r\n"))
        assert accepted.recv(99).startswith(b"HTTP/1.1 100")
        client.process.send_signal(signal.SIGTERM)
        assert rest_of(idle) == b""  # so the server has begun to stop
        accepted.sendall(PHOTO)
        assert json.loads(rest_of(accepted).splitlines()[-1]) == tiny.classify(PHOTO).as_dict()
        assert (client.process.wait(60), client.process.stderr.read()) == (0, "")
