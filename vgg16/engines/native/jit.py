"""Compiling kernels once, keeping their object code in the cache, and loading it."""

import ctypes
import functools
import sys
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import binding

from vgg16 import cache
from vgg16.engines.native.layout import Conv, Dense, Pool
from vgg16.engines.native.signatures import Signature
from vgg16.engines.native.targets import TARGETS, Target
from vgg16.threads import no_fork

Specification = Conv | Pool | Dense  # everything that a compiled kernel is specialised for

# The small code model reaches a constant in one instruction. Outside Linux we keep llvmlite's default model,
# because llvmlite picks the object format from it.
_CODE_MODEL = {"codemodel": "small", "reloc": "pic"} if sys.platform == "linux" else {}


@functools.cache
def source_version() -> str:
    """A hash of this package's source, which decides what compiled code and packed weights look like."""
    return cache.key(*(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))))


class Kernel:
    """Compiled code that runs without the GIL. A call checks its arguments' names and types, but not their sizes."""

    def __init__(self, object_code: bytes, name: str, signature: Signature) -> None:
        self._loader, self._signature = _loader(), signature
        self._loader.add_object_file(binding.ObjectFileRef.from_data(object_code))
        self._loader.finalize_object()
        types = [ctypes.c_void_p] * len(signature.arrays) + [ctypes.c_int64] * len(signature.integers)
        self._function = ctypes.CFUNCTYPE(None, *types)(self._loader.get_function_address(name))

    def __call__(self, **arguments: np.ndarray | int) -> None:
        self._function(*self._signature.bind(arguments))


@functools.cache
def kernel(specification: Specification) -> Kernel:
    """Load a kernel, compiling it first if the cache lacks it."""
    with no_fork:
        name = cache.key(specification, binding.get_process_triple())

    def build(into: Path) -> None:
        with no_fork:
            (into / "kernel.o").write_bytes(_compile(specification, name))

    folder = cache.entry(cache.root() / "kernels" / name, f"{source_version()} LLVM {binding.llvm_version_info}", build)
    with no_fork:
        return Kernel((folder / "kernel.o").read_bytes(), name, specification.signature)


def _compile(specification: Specification, name: str) -> bytes:
    machine = target_machine(specification.target)
    module = optimised(specification, machine)
    module.get_function("kernel").name = name
    return machine.emit_object(module)


@functools.cache
def _loader() -> Any:
    """Owns the executable memory. llvmlite's own memory manager keeps a kernel's constants near its code."""
    return binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine(TARGETS["portable"]), use_lmm=True)


def _write(specification: Specification) -> str:
    """The kernel as LLVM IR. The imports are late because a run with a full cache never needs them."""
    from vgg16.engines.native import direct, winograd

    match specification:
        case Conv():
            return winograd.convolution(specification)
        case Pool():
            return direct.pool(specification)
        case Dense():
            return direct.dense(specification)


def optimised(specification: Specification, machine: Any) -> Any:
    """The kernel as an LLVM module, optimised for `machine`."""
    module = binding.parse_assembly(_write(specification))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = binding.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module


def target_machine(target: Target, triple: str = "") -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.initialize_native_asmparser()
    features = list(target.features)
    if target.accumulates:
        features.append("fast-dpwssd")  # without it, LLVM splits the instruction into a multiply and an add
    return binding.Target.from_triple(triple or binding.get_process_triple()).create_target_machine(
        features=",".join(f"+{name}" for name in features), opt=3, jit=True, **_CODE_MODEL
    )
