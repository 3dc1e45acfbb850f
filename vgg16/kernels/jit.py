"""Compiling kernels once, keeping their code in the cache, and loading it."""

import ctypes
import functools
import mmap
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Protocol

import llvmlite
import numpy as np

from vgg16 import cache
from vgg16.errors import StorageError
from vgg16.kernels import host
from vgg16.kernels.signature import Signature
from vgg16.kernels.targets import Target
from vgg16.threads import import_late, no_fork

_PACKAGE = Path(__file__).parents[1]
_COMPILER = "vgg16.kernels.compiler"  # a run with a full cache may never need it
_pages: list[mmap.mmap] = []  # the standalone code that has been loaded


class Specification(Hashable, Protocol):
    """Everything that a compiled kernel is specialised for, as a frozen dataclass."""

    @property
    def target(self) -> Target: ...

    @property
    def signature(self) -> Signature: ...

    @property
    def writer(self) -> str:
        """The full name of the function that turns this into LLVM IR. It is imported only to compile."""


@functools.cache
def source_version(folder: Path) -> str:
    """A hash of the source in `folder` and in this one, which decides what compiled code looks like."""
    files = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return cache.key(*(cache.checksum(file) for file in files))


class Kernel:
    """Compiled code that runs without the GIL. A call checks its arguments' names and types, but not their sizes."""

    def __init__(self, address: int, signature: Signature) -> None:
        types = [ctypes.c_void_p] * len(signature.arrays) + [ctypes.c_int64] * len(signature.integers)
        self._function, self._signature = ctypes.CFUNCTYPE(None, *types)(address), signature

    def __call__(self, **arguments: np.ndarray | int) -> None:
        self.bind(**arguments)()

    def bind(self, **arguments: np.ndarray | int) -> Callable[[], None]:
        """Check the arguments once, for a call that can be made many times."""
        call = functools.partial(self._function, *self._signature.bind(arguments))
        vars(call)["arguments"] = arguments  # the arrays must live as long as their addresses
        return call


@functools.cache
def kernel(specification: Specification) -> Kernel:
    """Load a kernel, compiling it first if the cache lacks it. Raises StorageError if that can't be written."""
    name = cache.key(specification, host.triple())

    def build(into: Path) -> None:
        with no_fork:
            compiler = import_late(_COMPILER)
            object_file = compiler.object_code(specification, f"kernel_{name}")
            (into / "kernel.o").write_bytes(object_file)
            if code := compiler.standalone_code(object_file):
                (into / "kernel.bin").write_bytes(code)

    sources = source_version(_PACKAGE.joinpath(*specification.writer.split(".")[1:-2]))
    folder = cache.entry(cache.root() / "kernels" / name, f"{sources} llvmlite {llvmlite.__version__}", build)
    if (folder / "kernel.bin").exists():
        return Kernel(_executable((folder / "kernel.bin").read_bytes()), specification.signature)
    with no_fork:
        address = import_late(_COMPILER).link((folder / "kernel.o").read_bytes(), f"kernel_{name}")
    return Kernel(address, specification.signature)


@functools.cache
def kernel_if_possible(specification: Specification) -> Kernel | None:
    """For work that a library can do too, and that must go on where the cache is read-only."""
    try:
        return kernel(specification)
    except StorageError, OSError:
        return None


def _executable(code: bytes) -> int:
    """The address of a copy that can be run, and no longer written."""
    pages = mmap.mmap(-1, len(code), mmap.MAP_PRIVATE)
    pages.write(code)
    address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    protect = ctypes.CDLL(None, use_errno=True).mprotect
    if protect(ctypes.c_void_p(address), ctypes.c_size_t(len(code)), mmap.PROT_READ | mmap.PROT_EXEC):
        raise OSError(ctypes.get_errno(), "this system does not let a program run code that it has compiled")
    _pages.append(pages)
    return address
