"""A screen of a few queries against 64 rows, kept in registers from the bytes to the verdicts."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from ..intrinsics import LANES, load_vector, splat

# AVX-512 VNNI. Elsewhere the code below is right, but slower than float32 products.
ARE_NATIVE = "+avx512vnni" in cpu_target.target_context.codegen().magic_tuple()[2]
QUERIES_AT_ONCE = 4
BYTES_A_WORD = 4
# A query or a row has these figures. `LAST` is a row's constant, and a query's reach.
STEP, ERROR, LENGTH, LAST = range(4)
N_FIGURES = 4

_WIDTH = 16  # rows in a register
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_SUMS = ir.VectorType(_INT32, _WIDTH)


def _add_products(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """To each sum, the dot product of four unsigned and four signed bytes."""
    if ARE_NATIVE:
        kind = ir.FunctionType(_SUMS, [_SUMS] * 3)
        function = cgutils.get_or_insert_function(
            builder.module, kind, "llvm.x86.avx512.vpdpbusd.512"
        )
        return builder.call(function, [sums, unsigned, signed])
    for shift in range(0, 32, 8):
        a = builder.lshr(builder.shl(unsigned, _SUMS(shift)), _SUMS(24))
        b = builder.ashr(builder.shl(signed, _SUMS(shift)), _SUMS(24))
        sums = builder.add(sums, builder.mul(a, b))
    return sums


@intrinsic
def screen_panel(
    _context: Any, queries: Any, of_queries: Any, panel: Any, of_rows: Any, passed: Any
) -> Any:
    """Bit j of `passed[i]` says whether query i may reach row j.

    `queries` is (queries, words), and `of_queries` is (queries, figures). `panel`
    is (1 + words, 64): each row's first sum, then its words. `of_rows` is (figures, 64).
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        queries, of_queries, panel, of_rows, passed = (array.data for array in arrays)
        n_words = builder.extract_value(arrays[0].shape, 1)
        starts = range(0, LANES, _WIDTH)

        def lanes(data: Any, position: int) -> Any:
            return load_vector(builder, builder.gep(data, [_INT64(position)]), _WIDTH)

        def same(data: Any, position: Any) -> Any:
            return splat(builder, builder.load(builder.gep(data, [position])), _WIDTH)

        sums = {
            (i, start): cgutils.alloca_once_value(builder, lanes(panel, start))
            for i in range(QUERIES_AT_ONCE)
            for start in starts
        }
        with cgutils.for_range(builder, n_words) as loop:
            words = builder.gep(panel, [builder.mul(loop.index, _INT64(LANES))])
            for (i, start), total in sums.items():
                query = same(queries, builder.add(builder.mul(n_words, _INT64(i)), loop.index))
                row_words = lanes(words, LANES + start)
                builder.store(_add_products(builder, builder.load(total), query, row_words), total)

        verdicts = builder.bitcast(passed, ir.IntType(_WIDTH).as_pointer())
        for position, ((i, start), total) in enumerate(sums.items()):
            query = [same(of_queries, _INT64(i * N_FIGURES + at)) for at in range(N_FIGURES)]
            rows = [lanes(of_rows, at * LANES + start) for at in range(N_FIGURES)]
            may_reach = _may_reach(builder, builder.load(total), query, rows)
            address = builder.gep(verdicts, [_INT64(position)])
            builder.store(builder.bitcast(may_reach, ir.IntType(_WIDTH)), address)

    return types.void(queries, of_queries, panel, of_rows, passed), generate


def _may_reach(builder: Any, products: Any, query: list[Any], rows: list[Any]) -> Any:
    """The inequality of `screening.py`."""
    fused = {"flags": ["contract"]}
    estimate = builder.fmul(builder.sitofp(products, rows[STEP].type), rows[STEP])
    bound = builder.fadd(rows[LAST], builder.fmul(estimate, query[STEP], **fused), **fused)
    for error, length in (query[ERROR], rows[LENGTH]), (rows[ERROR], query[LENGTH]):
        bound = builder.fsub(bound, builder.fmul(error, length, **fused), **fused)
    return builder.fcmp_ordered("<=", bound, query[LAST])
