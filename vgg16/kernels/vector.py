"""A thin layer over llvmlite's IR builder, so that kernels read as ordinary Python."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

from vgg16.kernels.signature import Signature
from vgg16.kernels.targets import Target

F32, U8, I16, I32, INDEX = ir.FloatType(), ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64)
_POINTER = ir.PointerType()
_ELEMENTS: dict[type, Any] = {np.float32: F32, np.uint8: U8, np.int16: I16, np.int32: I32, np.int64: INDEX}


class Value:
    """A scalar or a vector. Python numbers in arithmetic take its type."""

    def __init__(self, code: Function, raw: Any) -> None:
        self.code, self.raw = code, raw

    @property
    def lanes(self) -> int:
        return getattr(self.raw.type, "count", 1)

    @property
    def element(self) -> Any:
        return getattr(self.raw.type, "element", self.raw.type)

    def like(self, other: Value | float) -> Value:
        """A Python number as a constant of this value's type. Another value is returned as it is."""
        return other if isinstance(other, Value) else self.code.constant(other, self.element, self.lanes)

    def _binary(self, other: Value | float, on_integers: str, on_floats: str = "") -> Value:
        operation = getattr(self.code.builder, on_floats if self.element == F32 else on_integers)
        return Value(self.code, operation(self.raw, self.like(other).raw))

    def __add__(self, other: Value | float) -> Value:
        return self._binary(other, "add", "fadd")

    def __sub__(self, other: Value | float) -> Value:
        return self._binary(other, "sub", "fsub")

    def __mul__(self, other: Value | float) -> Value:
        return self._binary(other, "mul", "fmul")

    def __truediv__(self, other: Value | float) -> Value:
        return self._binary(other, "", "fdiv")

    def __floordiv__(self, other: Value | int) -> Value:
        return self._binary(other, "udiv")

    def __mod__(self, other: Value | int) -> Value:
        return self._binary(other, "urem")

    def __lshift__(self, other: int) -> Value:
        return self._binary(other, "shl")

    def __rshift__(self, other: int) -> Value:
        return self._binary(other, "lshr")

    def __and__(self, other: int) -> Value:
        return self._binary(other, "and_")

    def __or__(self, other: Value) -> Value:
        return self._binary(other, "or_")

    def compare(self, operator: str, other: Value | float) -> Value:
        builder = self.code.builder
        on_floats = builder.fcmp_unordered if operator == "!=" else builder.fcmp_ordered
        compare = on_floats if self.element == F32 else builder.icmp_signed
        return Value(self.code, compare(operator, self.raw, self.like(other).raw))

    def at_least(self, other: Value | float) -> Value:
        """The larger of the two. A NaN in `self` survives, so that overflow is noticed later."""
        return self.compare("<", other).choose(self.like(other), self)

    def at_most(self, other: Value | float) -> Value:
        return self.compare(">", other).choose(self.like(other), self)

    def choose(self, if_true: Value, if_false: Value) -> Value:
        """One of two values, by the result of a comparison and without a branch."""
        return Value(self.code, self.code.builder.select(self.raw, if_true.raw, if_false.raw))

    def times_plus(self, factor: Value | float, addend: Value | float) -> Value:
        """self × factor + addend, in one instruction where the CPU has it."""
        return self.code.call(f"llvm.fmuladd.v{self.lanes}f32", self.raw.type, self, *map(self.like, (factor, addend)))

    def sqrt(self) -> Value:
        return self.code.call("llvm.sqrt", self.raw.type, self)

    def pinned(self) -> Value:
        """The same vector, computed at this point. Left free, LLVM reorders work until registers spill."""
        if not (register := {"x86_64": "v", "aarch64": "w"}.get(self.code.target.family)):
            return self
        signature, constraints = ir.FunctionType(self.raw.type, [self.raw.type]), f"={register},0,~{{memory}}"
        return Value(self.code, self.code.builder.asm(signature, "", constraints, [self.raw], side_effect=True))

    def _cast(self, operation: str, element: Any) -> Value:
        return Value(self.code, getattr(self.code.builder, operation)(self.raw, _type(element, self.lanes)))

    def to_float(self) -> Value:
        return self._cast("sitofp", F32)

    def widen(self, element: Any = I32) -> Value:
        return self._cast("zext" if self.element == U8 else "sext", element)

    def narrow(self, element: Any) -> Value:
        return self._cast("trunc", element)

    def bits_as(self, element: Any) -> Value:
        lanes = self.lanes * _bits(self.element) // _bits(element)
        return Value(self.code, self.code.builder.bitcast(self.raw, _type(element, lanes)))

    def shuffle(self, other: Value, picks: Sequence[int]) -> Value:
        """Lanes of this vector followed by `other`, by number."""
        mask = ir.Constant(ir.VectorType(I32, len(picks)), list(picks))
        return Value(self.code, self.code.builder.shuffle_vector(self.raw, other.raw, mask))

    def splat(self, lanes: int) -> Value:
        empty = ir.Constant(ir.VectorType(self.raw.type, 1), ir.Undefined)
        single = Value(self.code, self.code.builder.insert_element(empty, self.raw, I32(0)))
        return single.shuffle(single, [0] * lanes)


class Pointer:
    """An address whose offsets count elements."""

    def __init__(self, code: Function, raw: Any, element: Any) -> None:
        self.code, self.raw, self.element = code, raw, element

    def __add__(self, offset: Value | int) -> Pointer:
        address = self.code.builder.gep(self.raw, [self.code.index(offset).raw], source_etype=self.element)
        return Pointer(self.code, address, self.element)

    def of(self, element: Any) -> Pointer:
        """The same address, holding another type of element."""
        return Pointer(self.code, self.raw, element)

    def load(self, lanes: int = 1) -> Value:
        return Value(self.code, self.code.builder.load(self.raw, typ=_type(self.element, lanes), align=1))

    def vector(self) -> Value:
        return self.load(self.code.target.lanes)

    def broadcast(self) -> Value:
        """The element at this address, in every lane of a vector."""
        return self.load().splat(self.code.target.lanes)

    def store(self, *values: Value) -> None:
        """Store the values one after another."""
        for number, value in enumerate(values):
            self.code.builder.store(value.raw, (self + number * value.lanes).raw, align=1)

    def stream(self, value: Value) -> None:
        """Store a whole cache line straight to memory. The address must start a line, and a `fence` must follow."""
        store = self.code.builder.store(value.raw, self.raw, align=64)
        store.set_metadata("nontemporal", self.code.module.add_metadata([I32(1)]))

    def prefetch(self) -> None:
        """Start fetching this address into the second-level cache. Any address is safe."""
        read, locality, data = (self.code.constant(flag, I32) for flag in (0, 2, 1))
        self.code.call("llvm.prefetch", ir.VoidType(), Value(self.code, self.raw), read, locality, data)


class Variable:
    """A value that changes in a loop. LLVM keeps it in a register."""

    def __init__(self, initial: Value) -> None:
        self._code, self._type = initial.code, initial.raw.type
        with self._code.builder.goto_entry_block():
            self._slot = self._code.builder.alloca(self._type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(self._code, self._code.builder.load(self._slot, typ=self._type))

    @value.setter
    def value(self, value: Value) -> None:
        self._code.builder.store(value.raw, self._slot)


class Function:
    """A kernel being written. `arrays` and `integers` hold its arguments by name."""

    def __init__(self, target: Target, signature: Signature) -> None:
        self.target, self.module = target, ir.Module()
        types = [_POINTER] * len(signature.arrays) + [INDEX] * len(signature.integers)
        function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), types), "kernel")
        function.attributes.add("nounwind")
        self.builder = ir.IRBuilder(function.append_basic_block())
        raw = dict(zip([*signature.arrays, *signature.integers], function.args, strict=True))
        self.arrays = {name: Pointer(self, raw[name], _ELEMENTS[element]) for name, element in signature.arrays.items()}
        self.integers = {name: Value(self, raw[name]) for name in signature.integers}

    def finish(self) -> str:
        self.builder.ret_void()
        return str(self.module)

    def fence(self) -> None:
        """Wait until other threads can see every streamed store."""
        self.builder.fence("seq_cst")

    def constant(self, number: float, element: Any, lanes: int = 1) -> Value:
        number = float(number) if element == F32 else number
        return Value(self, ir.Constant(_type(element, lanes), [number] * lanes if lanes > 1 else number))

    def zeros(self, element: Any) -> Value:
        return self.constant(0, element, self.target.lanes)

    def index(self, number: Value | int) -> Value:
        return number if isinstance(number, Value) else self.constant(number, INDEX)

    def call(self, intrinsic: str, returns: Any, *arguments: Value) -> Value:
        """Call an LLVM intrinsic. An overloaded one needs no type suffix, since LLVM adds it."""
        signature = ir.FunctionType(returns, [argument.raw.type for argument in arguments])
        function = self.module.globals.get(intrinsic) or ir.Function(self.module, signature, intrinsic)
        return Value(self, self.builder.call(function, [argument.raw for argument in arguments]))

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """A loop that runs in the kernel, like `range`. Python's own loops unroll as the kernel is written."""
        counter = Variable(self.index(start))
        test, body, after = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(counter.value.compare("<", stop).raw, body, after)
        self.builder.position_at_end(body)
        yield counter.value
        counter.value += step
        self.builder.branch(test)
        self.builder.position_at_end(after)


def fold_lanes(vectors: list[Value], combine: Callable[[Value, Value], Value]) -> Value:
    """Lane i of the result combines all the lanes of vector i."""
    lanes = vectors[0].lanes
    while len(vectors) > 1:
        half = len(vectors) // 2
        # Swapping runs of `half` lanes needs only blends and in-lane or whole-lane moves.
        keep: list[int] = []
        swap: list[int] = []
        for lane in range(lanes):
            from_first_vector = lane // half % 2 == 0
            keep.append(lane if from_first_vector else lanes + lane)
            swap.append(lane + half if from_first_vector else lanes + lane - half)
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [combine(a.shuffle(b, keep), a.shuffle(b, swap)) for a, b in pairs]
    return vectors[0]


def _type(element: Any, lanes: int) -> Any:
    return ir.VectorType(element, lanes) if lanes > 1 else element


def _bits(element: Any) -> int:
    return 32 if element == F32 else element.width
