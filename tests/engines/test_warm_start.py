"""What a run with a full cache leaves out."""

import ctypes
import subprocess
import sys

import pytest
from helpers import CAT

from vgg16.kernels import host


@pytest.mark.skipif(
    not (host.IS_X86_LINUX and hasattr(ctypes.CDLL(None), "__x86_get_cpuid_feature_leaf")), reason="it needs LLVM here"
)
def test_llvm_is_not_loaded(tiny, tiny_file):
    code = "import sys, vgg16; print(vgg16.Classifier(sys.argv[1]).classify(sys.argv[2]).predictions, *sys.modules)"
    expected = tiny.classify(CAT).predictions
    for _ in range(2):  # other tests' kernels may have been compiled into other caches
        said = subprocess.run([sys.executable, "-c", code, tiny_file, CAT], capture_output=True, text=True).stdout
    assert said.startswith(str(expected)) and "llvmlite.binding" not in said
