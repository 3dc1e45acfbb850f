"""What this machine can run. On x86-64 Linux that is found without LLVM, which is slow to load."""

import ctypes
import platform
import sys
from functools import cache

from vgg16.kernels.targets import TARGETS, Target
from vgg16.threads import import_late, no_fork

IS_X86_LINUX = sys.platform == "linux" and platform.machine() == "x86_64"

# Where glibc keeps each feature, from <sys/platform/x86.h>: the leaf's index, the register and the bit.
_GLIBC_BITS = {
    "fma": (0, 2, 12),
    "avx2": (1, 1, 5),
    "avx512f": (1, 1, 16),
    "avx512dq": (1, 1, 17),
    "avx512bw": (1, 1, 30),
    "avx512vl": (1, 1, 31),
    "avx512vnni": (1, 2, 11),
    "sse4a": (2, 2, 6),
    "avxvnni": (6, 0, 4),
    "avx512bf16": (6, 0, 5),
}


class _Leaf(ctypes.Structure):
    _fields_ = (("present", ctypes.c_uint32 * 4), ("usable", ctypes.c_uint32 * 4))


@cache
def triple() -> str:
    """LLVM's name for this kind of process."""
    if IS_X86_LINUX:
        return "x86_64-unknown-linux-gnu"
    with no_fork:
        return import_late("llvmlite.binding").get_process_triple()


def runnable_targets() -> list[Target]:
    """The targets that this CPU can run, best first."""
    family = triple().partition("-")[0].replace("arm64", "aarch64")
    features = x86_features()
    return [target for target in TARGETS.values() if target.family in ("", family) and features >= {*target.features}]


@cache
def best_target() -> Target:
    return runnable_targets()[0]


def x86_features() -> set[str]:
    """By LLVM's names: at least those in the table above that this CPU has. Other kinds of CPU have none."""
    if not triple().startswith("x86_64"):
        return set()
    if IS_X86_LINUX and (leaf := getattr(ctypes.CDLL(None), "__x86_get_cpuid_feature_leaf", None)):  # from glibc 2.33
        leaf.restype = ctypes.POINTER(_Leaf)
        return {name for name, (index, word, bit) in _GLIBC_BITS.items() if leaf(index)[0].usable[word] >> bit & 1}
    with no_fork:
        return {name for name, has in import_late("llvmlite.binding").get_host_cpu_features().items() if has}
