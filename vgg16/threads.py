"""How many threads to use, and keeping a fork from catching one of them halfway through a step."""

import logging  # noqa: F401 - its own fork hook must be registered first, so that it runs after ours
import os
import threading
from importlib import import_module
from math import ceil
from pathlib import Path
from types import ModuleType

MAX_THREADS = 1024
_CGROUP = Path("/sys/fs/cgroup")

# A forked child inherits other threads' locks but not the threads, and would wait on them for ever.
# So a fork waits for this lock, which is held round steps that take LLVM's lock or a module's import lock.
no_fork = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=no_fork.release)


def import_late(name: str) -> ModuleType:
    """Import a module in the midst of classifying, when another thread may fork."""
    with no_fork:
        return import_module(name)


def usable_cores() -> int:
    """The cores that this process may run on, within a container's quota.

    joblib knows the same, but importing it would add a fifth to the time of one photo.
    """
    cores = os.process_cpu_count() or 1
    for names in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:  # cgroup v2, then v1
        try:
            quota, period = (int(word) for name in names for word in (_CGROUP / name).read_text().split())
        except OSError, ValueError:  # v2 writes "max" where there is no quota
            continue
        if quota > 0 and period > 0:  # v1 writes -1
            return min(cores, ceil(quota / period))
    return cores
