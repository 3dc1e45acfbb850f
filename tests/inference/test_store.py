import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from vgg16 import Classifier
from vgg16.inference import store as store_module
from vgg16.inference.pipeline import Outcome
from vgg16.inference.store import Store, kind_for, store_file


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VGG16_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def files(count, folder="photos"):
    Path(folder).mkdir(exist_ok=True)
    for number in range(count):
        Path(folder, str(number)).write_bytes(b"photo %d" % number)
    return [os.path.join(folder, str(number)) for number in range(count)]


def ask(paths, kind="k", named=("photos",), **options):
    """Each path's value, which is its file backwards, and the paths that had to be read."""
    read = []

    def compute(missing):
        for path in missing:
            read.append(path)
            data = Path(path).read_bytes()
            yield Outcome(path, {kind: data[::-1]}) if data else Outcome(path, error="empty")

    with Store(**options) as store:
        values = dict(store.values(kind, paths, compute))
        store.drop_vanished(named, paths)
    assert [values[n] for n in range(len(paths))] == [Path(path).read_bytes()[::-1] or "empty" for path in paths]
    return read


def stored_paths():
    with sqlite3.connect(store_file()) as database:
        return sorted(os.path.relpath(os.fsdecode(path)) for (path,) in database.execute("SELECT path FROM rows"))


def test_only_new_changed_and_failed_files_are_read():
    paths = files(1100)
    Path(paths[3]).write_bytes(b"")
    assert ask(paths[:-1]) == paths[:-1]
    times = os.stat(paths[7])
    Path(paths[7]).write_bytes(b"PHOTO 7")
    os.utime(paths[7], ns=(times.st_atime_ns, times.st_mtime_ns))
    assert ask(paths) == [paths[3], paths[7], paths[-1]]
    assert ask([os.path.abspath(paths[0])]) == []
    assert ask(paths[:2], kind="another") == paths[:2]


def test_the_kind_follows_whatever_changes_the_numbers(tiny, real):
    def kind(**options):
        return kind_for(Classifier(tiny.weights, **options), "scores")

    assert kind() == kind(threads=1, top_k=2, batch_size=3)
    different = [kind(), kind(crop="pad"), kind(bit_depth=12), kind_for(tiny, "other"), kind_for(real, "scores")]
    assert len(set(different)) == len(different)


def test_only_its_owner_can_read_it_and_it_can_be_done_without():
    assert ask(files(2), enabled=False) and not store_file().exists()
    ask(files(2))
    assert [stat.S_IMODE(path.stat().st_mode) for path in (store_file(), store_file().parent)] == [0o600, 0o700]


def test_vanished_files_leave_no_trace():
    paths, elsewhere = files(3), files(2, "holiday")
    ask(paths + elsewhere)
    ask(paths, kind="another")
    os.rename(paths.pop(), "moved")
    shutil.rmtree("holiday")
    ask(paths)
    assert stored_paths() == sorted([*paths, *paths, *elsewhere])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store_module, "_today", lambda today=store_module._today(): today + 1)  # noqa: B008
        ask(paths)
        assert stored_paths() == sorted([*paths, *paths])
        assert b"holiday" not in store_file().read_bytes()
        patch.setattr(store_module, "_today", lambda today=store_module._today(): today + 100)  # noqa: B008
        assert ask(paths) == []
        assert stored_paths() == paths


def test_photos_on_an_unplugged_drive_are_kept():
    paths = files(2)
    ask(paths)
    with sqlite3.connect(store_file()) as database:
        database.execute("UPDATE rows SET device = 'another drive'")
    shutil.rmtree("photos")
    ask([])
    assert stored_paths() == paths


@pytest.mark.parametrize("damage", ["value", "header", "pages", "cut"])
def test_damage_gives_right_answers_and_mends_itself(damage):
    paths = files(30)
    ask(paths)
    data = store_file().read_bytes()
    damaged = {
        "value": data.replace(b"21 otohp", b"21 oXohp"),
        "header": bytes(100) + data[100:],
        "pages": data[:32768] + b"\xff" * (len(data) - 32768),
        "cut": data[:40000],
    }[damage]
    store_file().write_bytes(damaged)
    assert ask(paths)
    ask(paths)
    assert ask(paths) == []


def test_a_cache_that_cannot_be_written_only_costs_time():
    Path("cache").write_text("a file")
    assert len(ask(files(2))) == 2
    assert "next run will read these photos again" in Store().problem


WORKER = """
import os, sys
from vgg16.inference import store
from vgg16.inference.pipeline import Outcome
store._SECONDS_BETWEEN_SAVES = -1
paths = [f"photos/{n}" for n in range(60)]
def compute(missing):
    for path in missing:
        if path == sys.argv[1]:
            os._exit(9)
        yield Outcome(path, {"k": open(path, "rb").read()[::-1]})
with store.Store() as opened:
    list(opened.values("k", paths, compute))
assert opened.problem is None, opened.problem
"""


def test_it_survives_kills_and_concurrent_runs():
    paths = files(60)
    assert subprocess.run([sys.executable, "-c", WORKER, "photos/20"]).returncode == 9
    assert ask(paths[:25]) == paths[20:25]
    store_file().unlink()
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, ""]) for _ in range(4)]
    assert [worker.wait() for worker in workers] == [0] * 4
    assert ask(paths) == []
