"""Compile a Triton kernel for a GPU, run its PTX on CPU tensors, and raise any faults."""

import ctypes
import hashlib
import os
import struct
import subprocess
import tempfile
from ctypes import POINTER, c_int32, c_uint64, c_void_p
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

import triton
from triton.backends.compiler import GPUTarget

from .parsing import UnknownInstructionError, parse

FOLDER = Path(__file__).parent
# An A100. Code for an H100 multiplies matrices with instructions that the simulator lacks.
ARCHITECTURE = 80
# In the order of the enums in memory.hpp.
ACCESSES = ("read", "write", "atomic")
PROBLEMS = ("race", "out of bounds", "misaligned", "lanes wait at different instructions")


class Race(NamedTuple):
    kernel: str
    array: str
    accesses: frozenset[str]


_RANGES_ONLY_WIDEN = (
    "A bin's range only widens. So a stale read can cause a needless atomic, but it never skips "
    "one that is needed."
)
DELIBERATE_RACES = {
    Race("_assign", "low", frozenset({"read", "atomic"})): _RANGES_ONLY_WIDEN,
    Race("_assign", "high", frozenset({"read", "atomic"})): _RANGES_ONLY_WIDEN,
}


class KernelFaultError(AssertionError):
    """A kernel did something that a GPU would refuse, or whose result there depends on luck."""


def _fields(kind, names):
    return [(name, kind) for name in names.split()]


class _Instruction(ctypes.Structure):
    _fields_ = (
        ("operation", c_void_p),
        *_fields(c_int32, "guard is_negated"),
        ("operands", c_int32 * 14),
    )


class _Extent(ctypes.Structure):
    _fields_ = _fields(c_uint64, "start stop element_size")


class _Launch(ctypes.Structure):
    _fields_ = (
        ("code", POINTER(_Instruction)),
        ("initial_values", POINTER(c_uint64)),
        ("extents", POINTER(_Extent)),
        *_fields(c_int32, "n_registers n_extents n_blocks n_warps shared_bytes n_workers seed"),
    )


class _Fault(ctypes.Structure):
    _fields_ = _fields(c_int32, "problem instruction access extent earlier earlier_access")


_Report = ctypes.CFUNCTYPE(None, POINTER(_Fault))


@cache
def _machine():
    """Build machine.cpp, unless an earlier run has built these very sources."""
    sources = b"".join(path.read_bytes() for path in sorted(FOLDER.glob("*pp")))
    path = FOLDER.parents[1] / "build" / f"simulator-{hashlib.sha256(sources).hexdigest()[:16]}.so"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        # Integers wrap and products are not fused, as in PTX.
        flags = (
            "-std=c++20 -O2 -fwrapv -fno-strict-aliasing -ffp-contract=off -shared -fPIC -pthread"
        )
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            built = Path(folder, path.name)
            subprocess.run(["c++", *flags.split(), FOLDER / "machine.cpp", "-o", built], check=True)
            os.replace(built, path)
    library = ctypes.CDLL(str(path))
    library.find_operation.restype = c_void_p
    return library


@dataclass
class _Driver:
    """What Triton asks of a GPU before it compiles. Each architecture counts as a device."""

    architecture: int

    def get_current_device(self):
        return self.architecture

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.architecture, 32)


def compile_launch(kernel, arguments, settings, architecture=ARCHITECTURE):
    """Triton reads the arguments itself, so it makes the same code as for a real launch."""
    triton.runtime.driver.set_active(_Driver(architecture))
    return kernel.run(*arguments, grid=(1,), warmup=True, **settings)


@cache
def load(ptx):
    """Return the parsed program, and its instructions as the machine takes them."""
    program = parse(ptx)
    code = (_Instruction * len(program.statements))()
    for at, statement in enumerate(program.statements):
        operation = _machine().find_operation(statement.opcode.encode(), len(statement.operands))
        if operation is None:
            raise UnknownInstructionError(
                f"The simulator does not know `{statement.text}`, from {statement.source}. "
                f"Define {statement.opcode} in arithmetic.hpp or transfers.hpp."
            )
        code[at] = operation, statement.guard, statement.is_negated, tuple(statement.operands)
    return program, code


def _parameters(names, values, types):
    """Yield the name, value and type of what the kernel is passed. Tuples are laid out flat."""
    for name, value, kind in zip(names, values, types, strict=False):  # Constants may follow.
        if isinstance(kind, tuple):
            fields = [f"{name}.{field}" for field in getattr(value, "_fields", ())]
            yield from _parameters(fields or (f"{name}[{i}]" for i in count()), value, kind)
        elif kind != "constexpr":
            yield name, value, kind


def _bits(value, kind):
    if kind.startswith("*"):
        return value.data_ptr()
    if kind == "fp32":
        return int.from_bytes(struct.pack("<f", value), "little")
    return value % 2**64


def _extents(tensors):
    """Return the memory that the named tensors span, and its names. Overlapping ones are merged."""
    extents, names = [], []
    for name, tensor in sorted(tensors.items(), key=lambda item: item[1].data_ptr()):
        if not tensor.numel():
            continue
        start, size = tensor.data_ptr(), tensor.element_size()
        last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        stop = start + (last + 1) * size
        if extents and start < extents[-1].stop:
            extents[-1].stop = max(extents[-1].stop, stop)
            extents[-1].element_size = min(extents[-1].element_size, size)
            names[-1] += f" or {name}"
        else:
            extents.append(_Extent(start, stop, size))
            names.append(name)
    return (_Extent * len(extents))(*extents), names


_seeds = count(1)


def start(kernel, n_programs, arguments, settings):
    """Run a launch to its end, with every access to global memory checked."""
    compiled = compile_launch(kernel, arguments, settings)
    program, code = load(compiled.asm["ptx"])
    signature = compiled.src.signature
    parameters = list(_parameters(signature, arguments, signature.values()))
    values = (c_uint64 * len(program.initial_values))(*program.initial_values)
    # Triton adds pointers to scratch space after them, which no kernel here uses.
    for register, (_, value, kind) in zip(program.parameters, parameters, strict=False):
        values[register] = _bits(value, kind)
    extents, arrays = _extents({name: value for name, value, kind in parameters if "*" in kind})
    metadata = compiled.metadata
    sizes = (len(values), len(extents), n_programs, metadata.num_warps, metadata.shared)
    launch = _Launch(code, values, extents, *sizes, max(2, os.cpu_count()), next(_seeds))

    faults = []
    report = _Report(lambda fault: faults.append(_Fault.from_buffer_copy(fault.contents)))
    _machine().run(ctypes.byref(launch), report)
    messages = {_describe(fault, metadata.name, program, arrays) for fault in faults} - {None}
    if messages:
        raise KernelFaultError("\n  ".join([f"In the kernel {metadata.name}:", *sorted(messages)]))


def _describe(fault, kernel, program, arrays):
    """Return the fault in words, or None for a race that is deliberate."""
    problem, access = PROBLEMS[fault.problem], ACCESSES[fault.access]
    statement = program.statements[fault.instruction]
    if problem != "race":
        return f"{problem} at {statement.source}, in {statement.opcode}"
    array, earlier_access = arrays[fault.extent], ACCESSES[fault.earlier_access]
    if Race(kernel, array, frozenset({access, earlier_access})) in DELIBERATE_RACES:
        return None
    first = f"{earlier_access} at {program.statements[fault.earlier].source}"
    return f"race on {array}: " + " and ".join(sorted([first, f"{access} at {statement.source}"]))
