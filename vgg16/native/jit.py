"""Compiling kernels once, keeping their object code in the cache, and loading it."""

import ctypes
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from llvmlite import binding

from vgg16 import cache
from vgg16.native.layout import Conv
from vgg16.native.targets import TARGETS, Target

Generator = Literal["convolution", "pool", "dense"]

# Constants are then one instruction away. Elsewhere llvmlite needs its own model to pick the object format.
_CODE_MODEL = {"codemodel": "small", "reloc": "pic"} if sys.platform == "linux" else {}


@functools.cache
def source_version() -> str:
    """Changes with this package, which decides what compiled code and packed weights look like."""
    return cache.key(*(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))))


class Kernel:
    """Compiled code. It takes arrays and integers, checks nothing, and runs without the GIL."""

    def __init__(self, object_code: bytes, name: str) -> None:
        loader = _loader()
        loader.add_object_file(binding.ObjectFileRef.from_data(object_code))
        loader.finalize_object()
        self._loader, self._function = loader, ctypes.CFUNCTYPE(None)(loader.get_function_address(name))

    def __call__(self, *arguments: np.ndarray | int) -> None:
        self._function(
            *(ctypes.c_int64(item.ctypes.data if isinstance(item, np.ndarray) else item) for item in arguments)
        )


@functools.cache
def kernel(generator: Generator, subject: Conv | Target) -> Kernel:
    target = subject.target if isinstance(subject, Conv) else subject
    name = cache.key(generator, subject, binding.get_process_triple())

    def build(into: Path) -> None:
        machine = target_machine(target)
        module = optimised(generator, subject, machine)
        module.get_function("kernel").name = name
        (into / "kernel.o").write_bytes(machine.emit_object(module))

    folder = cache.entry(cache.root() / "kernels" / name, f"{source_version()} LLVM {binding.llvm_version_info}", build)
    return Kernel((folder / "kernel.o").read_bytes(), name)


@functools.cache
def _loader() -> Any:
    """Owns the executable memory. llvmlite's own memory manager keeps a kernel's constants near its code."""
    return binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine(TARGETS["portable"]), use_lmm=True)


def optimised(generator: Generator, subject: Conv | Target, machine: Any) -> Any:
    from vgg16.native import direct, winograd

    write: Callable[[Any], str] = getattr(winograd if generator == "convolution" else direct, generator)
    module = binding.parse_assembly(write(subject))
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
    features = [*target.features, *(["fast-dpwssd"] if "vpdpwssd" in target.multiply else [])]
    return binding.Target.from_triple(triple or binding.get_process_triple()).create_target_machine(
        features=",".join(f"+{name}" for name in features), opt=3, jit=True, **_CODE_MODEL
    )
