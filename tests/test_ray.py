import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import CAT, run

from vgg16 import Vgg16Error
from vgg16.distributed import cluster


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
