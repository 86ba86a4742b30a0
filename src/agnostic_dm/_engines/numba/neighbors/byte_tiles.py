"""Products of bytes on each instruction set: how many go together, and the instructions.

A *word* is four bytes of one query or row. A register holds one word of each of several rows, and
each lane of `sums` gets the dot product of a row's word with the query's.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target


class Tile(NamedTuple):
    """The work that stays in registers: four queries by `width * n_registers` rows."""

    feature: str  # that the CPU must have, by LLVM's name
    width: int  # the rows in a register
    n_registers: int  # of sums, for each query
    n_words: int  # that one step takes of each query and row
    largest_integer: int
    offset: int  # is added to a query's bytes, if the instruction wants one side unsigned
    # (builder, sums, the query's words, the rows' words) -> the new sums
    add_products: Callable[[Any, Any, list[Any], list[Any]], Any]


def _vector(bits: int, like: Any) -> ir.VectorType:
    """Return the type of a register of the same size, with integers of so many bits."""
    return ir.VectorType(ir.IntType(bits), 32 * like.type.count // bits)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _as_bytes(builder: Any, *registers: Any) -> list[Any]:
    return [builder.bitcast(words, _vector(8, words)) for words in registers]


def _by_vnni(builder: Any, sums: Any, query: list[Any], rows: list[Any]) -> Any:
    return _call(builder, "llvm.x86.avx512.vpdpbusd.512", sums.type, sums, *query, *rows)


def _by_avx2(builder: Any, sums: Any, query: list[Any], rows: list[Any]) -> Any:
    """Add pairs of products in 16 bits. With 7-bit integers, those of two words still fit."""
    halves = _vector(16, sums)
    first, second = (
        _call(builder, "llvm.x86.avx2.pmadd.ub.sw", halves, *_as_bytes(builder, *words))
        for words in zip(query, rows, strict=True)
    )
    both = builder.add(first, second)
    return builder.add(sums, _call(builder, "llvm.x86.avx2.pmadd.wd", sums.type, both, halves(1)))


def _by_arm(builder: Any, sums: Any, query: list[Any], rows: list[Any]) -> Any:
    factors = _as_bytes(builder, *query, *rows)
    return _call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, *factors)


def _by_shifts(builder: Any, sums: Any, query: list[Any], rows: list[Any]) -> Any:
    for shift in range(0, 32, 8):
        a, b = (
            builder.ashr(builder.shl(words, sums.type(shift)), sums.type(24))
            for words in (*query, *rows)
        )
        sums = builder.add(sums, builder.mul(a, b))
    return sums


# This one runs anywhere, but is slower than float32 products. It only lets the kernel compile.
PLAIN = Tile("", 4, 2, 1, 127, 0, _by_shifts)
TILES = (
    Tile("+avx512vnni", 16, 4, 1, 127, 128, _by_vnni),
    Tile("+avx2", 8, 2, 2, 63, 64, _by_avx2),
    Tile("+dotprod", 4, 4, 1, 127, 0, _by_arm),
)


def tiles_of_this_cpu() -> list[Tile]:
    """Return the tiles that can run here, the fastest first."""
    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    return [tile for tile in TILES if tile.feature in features] + [PLAIN]
