"""Ray's resume logic and guards, with no cluster. The tests that start one are in ray_cases.py."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import nullcontext
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from helpers import CAT, blobs, photo_folder, rows, run

from vgg16 import Vgg16Error
from vgg16.distributed import Classify, Embed, Totals, cluster, run_on_ray
from vgg16.distributed.inputs import list_inputs
from vgg16.errors import ClusterError, UsageError

TASKS = [*map(Classify, ["jsonl", "csv", "text", "parquet"]), Embed(), Embed(format="parquet")]


def test_clusters_in_a_network_of_their_own():
    alone = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"], capture_output=True).returncode:
        pytest.skip("needs unshare, ip and network namespaces")
    cases = [sys.executable, "-m", "pytest", "-q", "--tb=short", Path(__file__).with_name("ray_cases.py")]
    done = subprocess.run([*alone, *cases], capture_output=True, text=True, timeout=800)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [(["local"], "-o FOLDER"), (["nowhere", "-o", "out"], "HOST:PORT"), (["local", "-o", "out", "--trace"], "--trace")],
)
def test_wrong_usage(workdir, words, message):
    done = run("classify", CAT, "--ray", *words)
    assert done.returncode == 2 and message in done.err


def test_without_the_extra(monkeypatch):
    monkeypatch.setattr(cluster, "find_spec", lambda name: None)
    with pytest.raises(Vgg16Error, match=r"\[ray\]"):
        cluster.prepare("local")


@pytest.mark.parametrize(
    ("name", "replacement", "message"),
    [
        ("ray._private.node.Node.start_api_server", None, "has no .*start_api_server"),
        ("ray._private.ray_constants.ENABLE_RAY_CLUSTER", None, "has no .*ENABLE_RAY_CLUSTER"),
        ("ray._private.node.Node.start_head_processes", lambda self: self.start_dashboard(), "in a new way"),
        ("ray.util.get_node_ip_address", lambda: "192.0.2.1", "would listen on 192.0.2.1"),
    ],
)
def test_local_mode_refuses_a_ray_that_it_cannot_patch(monkeypatch, name, replacement, message):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    if replacement:
        monkeypatch.setattr(name, replacement)
    else:
        monkeypatch.delattr(name)
    with pytest.raises(ClusterError, match=message), cluster.connected("local", 1):
        pass


@pytest.mark.parametrize("name", ["start_api_server", "node_ip_address_from_perspective"])
def test_local_mode_stops_a_ray_that_gets_round_a_patch(monkeypatch, name):
    from ray._private import services

    monkeypatch.setattr(services, name, lambda: pytest.fail("the network was reached"))
    monkeypatch.setattr("ray.init", lambda *_, **__: getattr(services, name)())
    with pytest.raises(ClusterError, match="it tried to"), cluster.connected("local", 1):
        pass


@pytest.fixture
def job(workdir, tiny, monkeypatch):
    """Runs shards of three in this process, on ten photos of which 004 is bad. `job.done` lists the last run's work."""

    def run_shards(address, task, shards, weights, settings):
        for number, items in reversed(shards.items()):
            job.done += [item.path for item in items]
            yield number, *task(tiny, [item.source() for item in items])

    def job(task=TASKS[0], paths=("photos",), output="out"):
        job.done = []
        return run_on_ray("auto", task, paths, output, weights=tiny.weights, resume=True)

    monkeypatch.setattr(cluster, "connected", lambda *_: nullcontext())
    monkeypatch.setattr("vgg16.distributed.run.run_shards", run_shards)
    monkeypatch.setattr("vgg16.distributed.plan._SHARD_UNIT", 3)
    photo_folder(workdir / "photos", 10)[4].write_bytes(b"")
    return job


def contents(folder):
    found = {}
    for file in sorted(Path(folder).glob("part-*")):
        if file.suffix == ".npz":
            with np.load(file) as arrays:
                found[file.name] = {name: array.tolist() for name, array in arrays.items()}
        elif file.suffix == ".parquet":
            from pyarrow import parquet

            found[file.name] = parquet.read_table(file).to_pylist()
        else:
            found[file.name] = file.read_bytes()
    return found


def wait_for_the_file_clock():
    time.sleep(0.02)


def change_the_photos():
    wait_for_the_file_clock()
    blobs(50).save("photos/007.png")
    os.remove("photos/002.png")
    os.rename("photos/008.png", "photos/000a.png")


def as_written_without_records(folder):
    shutil.rmtree(f"{folder}/.records")
    Path(folder, ".failed").write_text("\n0 0.\n1 1.\n2 0.\n3 0.")
    settings = json.loads(Path(folder, ".run").read_text())
    Path(folder, ".run").write_text(json.dumps(settings | {"shard": 18, "inputs": "0" * 20}))


@pytest.mark.parametrize("has_records", [True, False])
@pytest.mark.parametrize("task", TASKS, ids=str)
def test_a_resume_gives_a_fresh_runs_parts(job, task, has_records):
    os.rename("photos/009.png", "photos/猫,\n.png")
    wait_for_the_file_clock()
    assert job(task) == Totals(10, 1, 0, added=10)
    if not has_records:
        as_written_without_records("out")
    change_the_photos()
    assert job(task) == Totals(9, 1, 0, kept=6, changed=1, retried=1, added=1, vanished=2)
    assert sorted(job.done) == ["photos/000a.png", "photos/004.png", "photos/007.png"]
    blobs(4).save("photos/004.png")
    assert job(task) == Totals(9, 0, 0, kept=8, retried=1)
    assert job(task) == Totals(9, 0, 0, kept=9) and job.done == []
    job(task, output="fresh")
    assert contents("out") == contents("fresh")
    assert sorted(os.listdir("out")) == sorted(os.listdir("fresh")) and len(os.listdir("out/.records")) == 3


def test_a_replacement_of_the_same_size_and_date_is_noticed(job):
    blobs(1).save("photos/a.bmp")
    before = os.stat("photos/a.bmp")
    job()
    wait_for_the_file_clock()
    blobs(2).save("photos/a.bmp")
    os.utime("photos/a.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert job().changed == 1 and "photos/a.bmp" in job.done


def test_a_resume_follows_a_store(job, workdir):
    uri = [(workdir / "photos").as_uri()]
    job(paths=uri)
    change_the_photos()
    assert job(paths=uri) == Totals(9, 1, 0, kept=6, changed=1, retried=1, added=1, vanished=2)
    os.rename("photos", "elsewhere")
    with pytest.raises(UsageError, match="photos is missing"):
        job(paths=uri)


def test_an_edited_part_is_made_again(job):
    job()
    expected, part = contents("out"), Path("out/part-000000.jsonl")
    part.write_text(part.read_text().partition("\n")[2])
    job()
    assert contents("out") == expected


@pytest.mark.parametrize("has_records", [True, False])
@pytest.mark.parametrize("trouble", ["missing", "empty", "forbidden", "broken link"])
def test_a_folder_out_of_reach_drops_nothing(job, workdir, monkeypatch, trouble, has_records):
    photo_folder(workdir / "more", 2)
    photo_folder(workdir / "drive", 2)
    os.symlink(workdir / "drive", "photos/link")
    paths, scandir = ["photos", "more"], os.scandir
    job(paths=paths)
    if not has_records:
        as_written_without_records("out")
    before = contents("out")

    def forbid(path):  # root reads any folder, whatever its mode
        if str(path).endswith("link"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    if trouble in ("missing", "empty"):
        os.rename("more", "elsewhere")
    if trouble == "empty":
        os.mkdir("more")
    if trouble == "broken link":
        os.rename("drive", "elsewhere")
    with monkeypatch.context() as patch, pytest.raises(UsageError, match="without losing rows"):
        if trouble == "forbidden":
            patch.setattr(os, "scandir", forbid)
        job(paths=paths)
    assert contents("out") == before


@pytest.mark.parametrize("task", TASKS, ids=str)
def test_answers_outside_the_named_inputs_stay(job, workdir, task):
    blobs(4).save("photos/004.png")
    photo_folder(workdir / "more", 2)
    wait_for_the_file_clock()
    job(task, ["photos", "more"], "fresh")
    job(task, ["photos"])
    assert job(task, ["more"]) == Totals(2, 0, 0, added=2) and job.done == ["more/000.png", "more/001.png"]
    assert contents("out") == contents("fresh")
    blobs(50).save("photos/007.png")
    assert job(task, ["more"]) == Totals(2, 0, 0, kept=2) and contents("out") == contents("fresh")
    assert job(task, ["photos"]) == Totals(10, 0, 0, kept=9, changed=1) and job.done == ["photos/007.png"]
    job(task, ["more", "photos"], "fresh again")
    assert contents("out") == contents("fresh again")


def paths_in(folder):
    return [row["path"] for part in contents(folder).values() for row in rows(part.decode())]


def test_answers_stay_for_a_missing_drive_a_store_and_a_hidden_file(job, workdir):
    [on_drive], [in_store] = photo_folder(workdir / "drive", 1), photo_folder(workdir / "store", 1)
    blobs(0).save("photos/.hidden.png")
    named = [str(on_drive), in_store.as_uri(), "photos/.hidden.png"]
    job(paths=named)
    os.rename("drive", "elsewhere")
    assert job().vanished == 0 and paths_in("out")[:3] == named and len(paths_in("out")) == 13


def test_another_spelling_of_an_input_doubles_no_row(job, workdir, monkeypatch):
    job()
    job(paths=["./photos"])
    assert len(paths_in("out")) == 10
    settings = json.loads(Path("out/.run").read_text())
    del settings["working folder"]  # as version 0.3 wrote it
    Path("out/.run").write_text(json.dumps(settings))
    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    with pytest.raises(UsageError, match="not found from this folder"):
        job(paths=["../photos"], output="../out")


def test_relative_paths_resume_only_from_their_own_folder_which_may_move(job, workdir, monkeypatch):
    photo_folder(workdir / "more", 2)
    monkeypatch.chdir("photos")
    job(paths=["."], output="../out")
    before = contents("../out")
    monkeypatch.chdir("../more")
    with pytest.raises(UsageError, match=r"relative to .*photos"):
        job(paths=["."], output="../out")
    assert contents("../out") == before
    os.rename("../photos", "../moved")
    monkeypatch.chdir("../moved")
    assert job(paths=["."], output="../out").kept == 9


def test_an_edited_parts_answers_for_other_images_are_not_lost(job, workdir):
    photo_folder(workdir / "more", 2)
    job()
    part = Path("out/part-000000.jsonl")
    part.write_text(part.read_text().partition("\n")[2])
    before = contents("out")
    with pytest.raises(UsageError, match=r"photos/001\.png is not among the inputs"):
        job(paths=["more"])
    assert contents("out") == before


def test_deleted_subfolders_and_files_named_by_a_pattern_vanish(job, workdir):
    photo_folder(workdir / "photos" / "sub", 2)
    job()
    shutil.rmtree("photos/sub")
    assert job().vanished == 2
    os.remove("photos/000.png")
    assert job(paths=[item.path for item in list_inputs(["photos"]).items]).vanished == 1


class Killed(BaseException):
    pass


@pytest.mark.parametrize(("has_records", "others"), [(True, []), (False, []), (True, ["more"])])
def test_a_kill_at_any_step_of_a_resume_loses_and_doubles_nothing(job, workdir, monkeypatch, has_records, others):
    photo_folder(workdir / "more", 4)
    wait_for_the_file_clock()
    job(paths=["photos", *others], output="before")
    if not has_records:
        as_written_without_records("before")
    change_the_photos()
    job(paths=[*others, "photos"], output="fresh")

    def dying(function, steps, last):
        def step(*arguments, **options):
            if next(steps) >= last and ".lock" not in str(arguments[0]):
                raise Killed
            return function(*arguments, **options)

        return step

    for last in count():
        output, steps = shutil.copytree("before", f"out{last}"), count()
        try:
            with monkeypatch.context() as patch:
                for name in "replace", "unlink":
                    patch.setattr(os, name, dying(getattr(os, name), steps, last))
                job(output=output)
            break
        except Killed:
            paths = paths_in(output)
            assert len(paths) == len(set(paths))
        job(output=output)
        assert set(job.done) <= {"photos/000a.png", "photos/004.png", "photos/007.png"}
        assert contents(output) == contents("fresh") and not list(Path(output).glob(".partial-*"))
    assert last > 10


@pytest.mark.parametrize(
    ("task", "text"),
    [(Classify(), "Classify(format='jsonl')"), (Embed(), "Embed(layer=None, pool='none', format='npz')")],
)
def test_the_stored_settings_keep_their_form(job, tiny, task, text):
    job(task)
    protocol = "Protocol(name='single', recipe='center', size=64, fill=(125.0, 115.0, 100.0), scales=(73,))"
    settings = {"weights": tiny.weights.fingerprint, "task": text, "protocol": protocol}
    assert json.loads(Path("out/.run").read_text()).items() >= settings.items()
    Path("out/.run").write_text(json.dumps(settings | {"top-k": None}))  # as version 0.2 wrote it
    assert job(task).kept == 9


def test_overwriting_deletes_nothing_until_the_cluster_answers(job, tiny, monkeypatch):
    def no_cluster(*_):
        raise UsageError("no Ray cluster was found")

    job()
    before = contents("out")
    with monkeypatch.context() as patch, pytest.raises(UsageError, match="no Ray cluster"):
        patch.setattr(cluster, "connected", no_cluster)
        run_on_ray("auto", Classify("csv"), "photos", "out", weights=tiny.weights, overwrite=True)
    assert contents("out") == before and job().kept == 9
    run_on_ray("auto", Classify("csv"), Path("photos/000.png"), "out", weights=tiny.weights, overwrite=True)
    assert list(contents("out")) == ["part-000000.csv"]


def test_a_path_through_a_link_and_up_is_read_where_the_system_finds_it(job, workdir):
    os.makedirs("drive/inner")
    blobs(7).save("drive/000.png")
    os.symlink(workdir / "drive/inner", "photos/link")
    job(paths=["photos/link/../000.png", "drive/000.png", "photos/000.png"])
    linked, real, other = (row["predictions"] for row in rows(Path("out/part-000000.jsonl").read_text()))
    assert linked == real != other
