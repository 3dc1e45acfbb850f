"""Everything that needs LLVM: compiling a kernel, and loading one that can't stand alone."""

import functools
import pkgutil
import re
import sys
from typing import TYPE_CHECKING, Any

from llvmlite import binding

from vgg16.kernels import host
from vgg16.kernels.targets import TARGETS, Target

if TYPE_CHECKING:
    from vgg16.kernels.jit import Specification

# The small code model reaches a constant in one instruction. Outside Linux we keep llvmlite's default model,
# because llvmlite picks the object format from it.
_CODE_MODEL = {"codemodel": "small", "reloc": "pic"} if sys.platform == "linux" else {}


def object_code(specification: Specification, name: str) -> bytes:
    """An object file that holds the kernel as a function called `name`."""
    machine = target_machine(specification.target)
    module = optimised(specification, machine)
    module.get_function("kernel").name = name
    if host.IS_X86_LINUX:
        module = _with_constants_after_code(machine.emit_assembly(module))
    return machine.emit_object(module)


def standalone_code(object_file: bytes) -> bytes | None:
    """The machine code, if it runs at any page's start just as it is: no linker has an address to fill in."""
    if not host.IS_X86_LINUX:
        return None
    parsed = binding.ObjectFileRef.from_data(object_file)
    sections = {section.name() or b"": section.data() for section in parsed.sections()}
    return None if any(name.startswith(b".rel") for name in sections) else sections[b".text"]


def link(object_file: bytes, name: str) -> int:
    """Load an object file for the life of the process, and return the address of its function."""
    loader = _loader()
    loader.add_object_file(binding.ObjectFileRef.from_data(object_file))
    loader.finalize_object()
    return loader.get_function_address(name)


def optimised(specification: Specification, machine: Any) -> Any:
    """The kernel as an LLVM module, optimised for `machine`."""
    module = binding.parse_assembly(pkgutil.resolve_name(specification.writer)(specification))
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
    return binding.Target.from_triple(triple or host.triple()).create_target_machine(
        features=",".join(f"+{name}" for name in features), opt=3, jit=True, **_CODE_MODEL
    )


def _with_constants_after_code(assembly: str) -> Any:
    """A module of this assembly in one section, so that the assembler itself works out the constants' addresses."""
    joined = re.sub(r"\.section\s+\.rodata.*", ".text 1", assembly)
    lines = (line.replace('"', r"\22") for line in joined.splitlines())
    module = binding.parse_assembly("".join(f'module asm "{line}"\n' for line in lines))
    module.triple = host.triple()
    return module


@functools.cache
def _loader() -> Any:
    """Owns the executable memory. llvmlite's own memory manager keeps a kernel's constants near its code."""
    return binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine(TARGETS["portable"]), use_lmm=True)
