"""Tests that start Ray. test_ray.py runs them in a network namespace that has only loopback."""

import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import CAT, VGG16, photo_folder, rows, run

from vgg16.distributed import Classify, cluster, run_on_ray
from vgg16.errors import ClusterError

if [name for _, name in socket.if_nameindex() if Path(f"/proc/sys/net/ipv4/conf/{name}").exists()] != ["lo"]:
    pytest.skip("run through test_ray.py", allow_module_level=True)

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 - or tests running beside these starve the workers


def unroutable_packets():
    """Here, any attempt to reach another address counts as one."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    six = re.search(r"Ip6OutNoRoutes\s+(\d+)", Path("/proc/net/snmp6").read_text())
    return int(values[names.index("OutNoRoutes")]) + int(six[1])


def part_rows():
    return [row for part in sorted(Path("out").glob("part-*")) for row in rows(part.read_text())]


def start(*words):
    return subprocess.Popen([*VGG16, "classify", "photos", "-o", "out", *words], stderr=subprocess.PIPE, text=True)


def wait_for_parts(process, count):
    while len(list(Path("out").glob("part-*"))) < count:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


@pytest.fixture
def expected(workdir):
    """A plain run's rows. ten-crop makes the tiny network slow enough to interrupt."""
    photo_folder(workdir / "photos", 200)[7].write_bytes(b"")
    return rows(run("classify", "photos", "--format", "jsonl", "--protocol", "ten-crop").out)


def test_local_mode_stays_on_loopback(expected):
    before, process = unroutable_packets(), start("--ray", "local", "--protocol", "ten-crop")
    wait_for_parts(process, 1)
    sockets = subprocess.run(["ss", "-Hltun"], capture_output=True, text=True).stdout.splitlines()
    assert (process.communicate()[1], process.returncode) == (
        "Classified 199 of 200 images; 1 failed; 0 other files passed over\n",
        1,
    )
    assert sockets and [line for line in sockets if not re.search(r"127\.0\.0\.1|\[::1\]", line.split()[4])] == []
    assert unroutable_packets() == before
    assert part_rows() == expected


def test_no_cluster_at_the_address(workdir):
    done = run("classify", CAT, "-o", "out", "--ray", "127.0.0.1:9")
    assert done.returncode == 2 and "ray start --head" in done.err


@pytest.fixture(scope="module")
def two_nodes(tmp_path_factory):
    """Each node has a cache of its own, and so never sees the driver's weights."""
    cluster.prepare("local")
    from ray.cluster_utils import Cluster

    caches = [tmp_path_factory.mktemp("node") for _ in range(2)]
    with cluster.without_dashboard_process(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("ray.cluster_utils.cluster_not_supported", False)
        nodes = Cluster()
        for folder in caches:
            patch.setenv("VGG16_CACHE", str(folder))
            nodes.add_node(num_cpus=1, include_dashboard=False, object_store_memory=200 << 20)
    nodes.caches = caches
    yield nodes
    nodes.shutdown()


def workers_of(nodes):
    raylets = ",".join(str(node.all_processes["raylet"][0].process.pid) for node in nodes.list_all_nodes())
    found = subprocess.run(["pgrep", "-P", raylets, "-f", "ray::.*_Worker"], capture_output=True, text=True)
    return [int(pid) for pid in found.stdout.split()]


def test_a_killed_worker_and_a_killed_driver_lose_and_double_nothing(two_nodes, expected):
    words = ["--ray", two_nodes.address, "--protocol", "ten-crop", "--resume"]
    driver = start(*words)
    wait_for_parts(driver, 2)
    driver.kill()
    driver.communicate()
    assert "other settings" in run("classify", "photos", "-o", "out", *words, "-k", 2).err
    done = len(list(Path("out").glob("part-*")))
    driver = start(*words)
    wait_for_parts(driver, done + 2)
    os.kill(workers_of(two_nodes)[0], signal.SIGKILL)
    assert len(part_rows()) < len(expected), "the kill must come midway"
    closing = driver.communicate()[1]
    assert "199 of 200" in closing and "0 changed" in closing
    assert part_rows() == expected
    for folder in two_nodes.caches:
        assert len(list(folder.glob("weights/*"))) == 1 and list(folder.glob("kernels/*/kernel.o"))
    assert "already holds parts" in run("classify", "photos", "-o", "out", "--ray", two_nodes.address).err


def test_a_shard_that_always_kills_its_worker_is_named(two_nodes, workdir):
    class Deadly(Classify):  # local, so that Ray sends the class itself to the workers
        def __call__(self, classifier, images):
            images = list(images)
            if any(image.path == "photos/020.png" for image in images):
                os.kill(os.getpid(), signal.SIGKILL)
            return Classify.__call__(self, classifier, images)

    photo_folder(workdir / "photos", 60)
    with pytest.raises(ClusterError, match=r"died 3 times on the images from photos/018\.png to photos/035\.png"):
        run_on_ray(two_nodes.address, Deadly(), ["photos"], "out")
    assert [row["path"] for row in part_rows()] == [f"photos/{n:03}.png" for n in [*range(18), *range(36, 60)]]


def test_a_worker_that_always_dies_while_starting_ends_the_run(two_nodes, workdir, monkeypatch):
    starts = workdir / "starts"

    class Deadly(int):
        def __bool__(self):  # a worker's Classifier asks whether it was given a batch size
            with open(starts, "a") as file:
                file.write("x")
            os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr("vgg16.distributed.workers._MOST_REPLACEMENTS", 1)
    with pytest.raises(ClusterError, match="died 3 times while starting"):
        run_on_ray(two_nodes.address, Classify(), [CAT], "out", batch_size=Deadly(1))
    assert starts.read_text() == "xxx" * 2, "the first worker and its replacement"


def test_a_model_of_ones_own_reaches_nodes_that_never_saw_its_file(two_nodes, workdir):
    shutil.copy(Path(__file__).parents[1] / "version2.safetensors", "mine")
    Path("names.txt").write_text("a\nb\nc\n")
    photo_folder(workdir / "photos", 3)
    words = "photos", "--weights", "mine", "--class-names", "names.txt"
    assert run("classify", *words, "-o", "out", "--ray", two_nodes.address).returncode == 0
    assert part_rows() == rows(run("classify", *words, "--format", "jsonl").out)
    words += "--layer", "relu3_2,fc1"
    assert run("embed", *words, "-o", "vectors", "--ray", two_nodes.address).returncode == 0
    assert run("embed", *words, "-o", "plain.npz").returncode == 0
    assert (np.load("vectors/part-000000.npz")["features"] == np.load("plain.npz")["features"]).all()


def test_an_object_store_to_parquet_and_npz(two_nodes, workdir, tiny):
    import boto3
    from moto.server import ThreadedMotoServer
    from pyarrow import parquet

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    port = server.get_host_and_port()[1]
    keys = {"aws_access_key_id": "name", "aws_secret_access_key": "secret"}
    store = boto3.client("s3", "us-east-1", endpoint_url=f"http://127.0.0.1:{port}", **keys)
    store.create_bucket(Bucket="bucket")
    for key, body in ("p/猫.jpg", CAT.read_bytes()), ("p/bad.jpg", b"junk"), ("p/notes.txt", b""):
        store.put_object(Bucket="bucket", Key=key, Body=body)
    uri = f"s3://name:secret@bucket/p?scheme=http&endpoint_override=127.0.0.1:{port}&region=us-east-1"
    assert run("classify", uri, "-o", "out", "--format", "parquet", "--ray", two_nodes.address).returncode == 1
    assert run("embed", uri, "-o", "vectors", "--ray", two_nodes.address).returncode == 1
    server.stop()
    bad, good = parquet.read_table("out").to_pylist()
    assert (bad["path"], bad["error"], good["path"]) == (
        "s3://bucket/p/bad.jpg",
        "not an image in a supported format",
        "s3://bucket/p/猫.jpg",
    )
    assert good["predictions"][0]["probability"] == pytest.approx(
        tiny.classify(CAT).predictions[0].probability, abs=1e-6
    )
    assert (np.load("vectors/part-000000.npz")["features"] == tiny.trace(CAT)[-2].output).all()
    assert not any(b"secret" in file.read_bytes() for file in Path("out").rglob("*") if file.is_file())
