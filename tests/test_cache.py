import hashlib
import os
import resource
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from helpers import CAT, VGG16, random_weights, run

from vgg16 import Classifier, cache, load_weights
from vgg16.weights import download, safetensors_file


@pytest.fixture
def empty_cache(workdir, monkeypatch):
    monkeypatch.setenv("VGG16_CACHE", str(workdir / "cache"))
    return workdir / "cache"


def test_four_first_runs_at_once(empty_cache):
    runs = [subprocess.Popen([*VGG16, "classify", CAT], stdout=subprocess.PIPE) for _ in range(4)]
    outputs = {process.communicate()[0] for process in runs}
    assert [process.returncode for process in runs] == [0] * 4
    assert len(outputs) == 1


def test_a_kill_during_preparation_breaks_nothing(tmp_path):
    script = "import os, sys, pathlib; from vgg16 import cache; cache.entry(pathlib.Path(sys.argv[1]), '1', lambda f: ((f / 'a').write_text('half'), os.kill(os.getpid(), 9)))"  # noqa: E501
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "entry"]).returncode == -9
    folder = cache.entry(tmp_path / "entry", "1", lambda into: (into / "b").write_text("whole"))
    assert sorted(file.name for file in folder.iterdir()) == ["b", "manifest.json"]
    assert not list(tmp_path.glob("*.partial"))


def test_a_full_disk_is_explained_and_the_next_run_works(empty_cache):
    full = run("classify", CAT, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)))
    assert (full.returncode, full.out) == (2, "")
    assert "can't write the cache" in full.err
    assert run("classify", CAT).returncode == 0


def test_cut_short_and_outdated_entries_are_rebuilt(empty_cache):
    expected = run("classify", CAT).out
    for file in [*filter(Path.is_file, empty_cache.rglob("arrays")), next(empty_cache.rglob("kernel.o"))]:
        os.truncate(file, 200)
    assert run("classify", CAT).out == expected
    for version in "1", "2":
        folder = cache.entry(empty_cache / "entry", version, lambda into, text=version: (into / "a").write_text(text))
    assert (folder / "a").read_text() == "2"


def test_a_file_replaced_in_place_with_its_old_date_is_read_again(empty_cache, tiny, tiny_file, workdir):
    file = shutil.copy2(tiny_file, workdir / "mine")
    before = Classifier(file).classify(CAT)
    other = random_weights(tiny.weights.architecture, seed=1)
    safetensors_file.write(other, workdir / "other")
    shutil.copyfile(workdir / "other", file)
    shutil.copystat(tiny_file, file)
    assert Classifier(file).classify(CAT) == Classifier(other).classify(CAT) != before
    assert len(list(empty_cache.glob("weights/*"))) == 1


def test_entries_of_deleted_files_go(empty_cache, tiny_file, workdir):
    kept = load_weights(tiny_file).folder
    for name in "abc":
        last = load_weights(shutil.copy(tiny_file, workdir / name)).folder
        (workdir / name).unlink()
    assert set(empty_cache.glob("weights/*")) == {kept, last}


@pytest.fixture
def hub(empty_cache, tiny_file, monkeypatch):
    """A stand-in for the hub on loopback. Its `fault` decides what goes wrong."""
    content = tiny_file.read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.server.requests += 1
            self.send_response(403 if self.server.fault == "refused" else 200)
            self.send_header("X-Repo-Commit", download.REVISION)
            self.send_header("ETag", '"tiny"')
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write({"cut": b"", "changed": content[:-1] + b"?"}.get(self.server.fault, content))

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.fault, server.requests, server.digest = None, 0, hashlib.sha256(content).hexdigest()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.delenv("VGG16_WEIGHTS")
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    yield server
    server.shutdown()
    server.server_close()


def classify_by_download(hub):
    script = f"from vgg16.weights import download; download.SHA256 = {hub.digest!r}; from vgg16.cli import main; main()"
    return subprocess.run([sys.executable, "-c", script, "classify", CAT], capture_output=True, text=True, timeout=200)


@pytest.mark.parametrize("fault", ["refused", "cut", "changed"])
def test_a_failed_download_says_what_to_do_and_leaves_nothing(hub, fault):
    hub.fault = fault
    failed = classify_by_download(hub)
    assert (failed.returncode, failed.stdout) == (2, "")
    assert "--weights" in failed.stderr and failed.stderr.count("\n") == 1, failed.stderr
    hub.fault = None
    good = classify_by_download(hub)
    assert (good.returncode, good.stderr) == (0, "")
    requests = hub.requests
    assert classify_by_download(hub).stdout == good.stdout
    assert hub.requests == requests, "a later run uses no network"


def test_offline_with_no_weights(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    done = run("classify", CAT)
    assert done.returncode == 2
    assert "huggingface.co/timm/vgg16.tv_in1k" in done.err and "VGG16_WEIGHTS" in done.err
