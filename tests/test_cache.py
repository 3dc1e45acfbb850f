import hashlib
import os
import pickle
import resource
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import pytest
from helpers import CAT, VGG16, random_weights, run

from vgg16 import Classifier, cache, export, load_weights
from vgg16.weights import download, safetensors_file
from vgg16.weights.formats import read_weights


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
    script = "import os, sys, pathlib; from vgg16 import cache; cache.entry(pathlib.Path(sys.argv[1]), '1', "
    script += "lambda folder: ((folder / 'a').write_text('half'), os.kill(os.getpid(), 9)))"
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


def zero_some(file, keep_time):
    """Four kilobytes in the middle, as a failing disk or a careless program might."""
    status = file.stat()
    with open(file, "rb+") as stream:
        stream.seek(status.st_size // 2)
        stream.write(bytes(min(4096, status.st_size // 2)))
    if keep_time:
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file() and file.name != "manifest.json"}


@pytest.mark.parametrize("name", ["kernel.o", "index.json", "description.json", "manifest.json", "arrays"])
def test_damage_is_mended_before_one_photo(empty_cache, name):
    expected, whole = run("classify", CAT).out, contents(empty_cache)
    for file in [file for file in empty_cache.rglob(name) if file.is_file()][:2]:
        zero_some(file, keep_time=name != "arrays")
    assert run("classify", CAT).out == expected
    assert contents(empty_cache) == whole


@pytest.mark.parametrize("words", [["download"], ["classify", *[CAT] * 40]], ids=["download", "a long job"])
def test_silent_damage_to_large_files_is_mended(empty_cache, words):
    expected, whole = run(*words).out, contents(empty_cache)
    for file in filter(Path.is_file, empty_cache.rglob("arrays")):
        assert file.stat().st_size > 1 << 20
        zero_some(file, keep_time=True)
    done = run(*words)
    assert (done.returncode, done.out) == (0, expected)
    assert contents(empty_cache) == whole


def test_an_export_never_holds_damaged_weights(empty_cache, tiny, tiny_file):
    loaded = load_weights(tiny_file)
    zero_some(loaded.folder / "arrays" / "arrays", keep_time=True)
    export("copy.safetensors", loaded)
    assert read_weights(Path("copy.safetensors")) == tiny.weights


@pytest.mark.parametrize("source", ["download", "file"])
def test_after_download_a_copied_cache_needs_no_network_and_no_writing(
    hub, empty_cache, tiny_file, monkeypatch, source
):
    if source == "file":
        monkeypatch.setenv("VGG16_WEIGHTS", shutil.copy(tiny_file, "mine"))
    assert by_download(hub, "download").returncode == 0
    if source == "file":  # as a new image or checkout holds it
        os.replace(shutil.copy2(tiny_file, "again"), "mine")
    monkeypatch.setenv("VGG16_CACHE", str(shutil.copytree(empty_cache, empty_cache.with_name("copy"))))
    requests, no_writing = hub.requests, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    done = by_download(hub, "classify", CAT, "--trace", preexec_fn=no_writing)  # permissions wouldn't bind root
    assert (done.returncode, done.stderr, hub.requests) == (0, "", requests)


def test_weights_outlive_their_file_and_their_entry(empty_cache, tiny, tiny_file):
    first = load_weights(shutil.copy(tiny_file, "model"))
    pickled, folder = pickle.dumps(Classifier(first)), first.folder
    safetensors_file.write(random_weights(first.architecture, seed=1), Path("model"))
    assert load_weights("model") != first and not folder.exists()
    sent_to_a_worker = pickle.loads(ForkingPickler.dumps(first))
    for classifier in Classifier(first), pickle.loads(pickled), Classifier(sent_to_a_worker):
        assert classifier.classify(CAT) == tiny.classify(CAT)


def test_a_worker_is_sent_no_arrays(tiny):
    assert len(ForkingPickler.dumps(tiny)) < 2000


def test_a_file_replaced_in_place_with_its_old_date_is_read_again(empty_cache, tiny, tiny_file, workdir):
    file = shutil.copy2(tiny_file, workdir / "mine")
    before = Classifier(file).classify(CAT)
    other = random_weights(tiny.weights.architecture, seed=1)
    safetensors_file.write(other, workdir / "other")
    shutil.copyfile(workdir / "other", file)
    shutil.copystat(tiny_file, file)
    assert Classifier(file).classify(CAT) == Classifier(other).classify(CAT) != before
    assert len(list(empty_cache.glob("weights/*"))) == 1


def test_entries_of_deleted_files_go(empty_cache, tiny, tiny_file, workdir):
    kept = load_weights(tiny_file).folder
    for seed, name in enumerate("abc", 1):
        safetensors_file.write(random_weights(tiny.weights.architecture, seed), workdir / name)
        last = load_weights(workdir / name).folder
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


def by_download(hub, *words, **options):
    script = f"from vgg16.weights import download; download.SHA256 = {hub.digest!r}; from vgg16.cli import main; main()"
    return subprocess.run(
        [sys.executable, "-c", script, *words], capture_output=True, text=True, timeout=200, **options
    )


@pytest.mark.parametrize("fault", ["refused", "cut", "changed"])
def test_a_failed_download_says_what_to_do_and_leaves_nothing(hub, fault):
    hub.fault = fault
    failed = by_download(hub, "classify", CAT)
    assert (failed.returncode, failed.stdout) == (2, "")
    assert "--weights" in failed.stderr and failed.stderr.count("\n") == 1, failed.stderr
    hub.fault = None
    good = by_download(hub, "classify", CAT)
    assert (good.returncode, good.stderr) == (0, "")
    requests = hub.requests
    assert by_download(hub, "classify", CAT).stdout == good.stdout
    assert hub.requests == requests, "a later run uses no network"
    assert not list(cache.root().rglob("model.safetensors")), "the converted copy is the only one"


def test_offline_with_no_weights(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    done = run("classify", CAT)
    assert done.returncode == 2
    assert "huggingface.co/timm/vgg16.tv_in1k" in done.err and "VGG16_WEIGHTS" in done.err


@pytest.mark.parametrize("is_whole", [True, False])
def test_the_hubs_own_cache_serves_if_its_file_is_right(hub, tiny_file, workdir, monkeypatch, is_whole):
    snapshot = workdir / "hub" / "models--timm--vgg16.tv_in1k" / "snapshots" / download.REVISION
    snapshot.mkdir(parents=True)
    (snapshot / "model.safetensors").write_bytes(tiny_file.read_bytes() + (b"" if is_whole else b"?"))
    monkeypatch.setenv("HF_HUB_CACHE", str(workdir / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1" if is_whole else "0")
    assert by_download(hub, "classify", CAT).returncode == 0
    assert (hub.requests == 0) == is_whole
