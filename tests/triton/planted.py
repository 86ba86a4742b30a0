"""Small kernels for the simulator's own tests. Most of them have a fault on purpose."""

import triton
import triton.language as tl


@triton.jit
def count_values(values, counts, n, FAULT: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at <= n if FAULT == "overrun" else at < n
    cell = counts + tl.load(values + at, inside, 0)
    if FAULT == "race":
        tl.store(cell, tl.load(cell, inside, 0) + 1, inside)
    else:
        tl.atomic_add(cell, 1, inside, sem="relaxed")


@triton.jit
def reverse(values, scratch, WAITS: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(scratch + at, tl.load(values + at))
    if WAITS:
        tl.debug_barrier()
    tl.store(values + at, tl.load(scratch + BLOCK - 1 - at))


@triton.jit
def scatter(out, places, values, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + tl.load(places + at), tl.load(values + at))


@triton.jit
def falsely_aligned(values, BLOCK: tl.constexpr):
    cells = tl.multiple_of(values + 1 + tl.arange(0, BLOCK), 16)
    tl.store(cells, tl.load(cells) + 1)


@triton.jit
def sine(values, BLOCK: tl.constexpr):
    cells = values + tl.arange(0, BLOCK)
    tl.store(cells, tl.sin(tl.load(cells)))


@triton.jit
def arithmetic(first, second, out, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    a, b = tl.load(first + at), tl.load(second + at)
    if a.dtype.is_int():
        results = (a // b, a % b, a >> (b & 7), a << (b & 7), (a.to(tl.float64) / 3).to(a.dtype))
    else:
        whole = tl.floor(a.to(tl.float64))
        results = (whole, -a, a.to(tl.int32), a.to(tl.float32), tl.where(a != b, a, 0))
    results += (a + b, a - b, a * b, tl.minimum(a, b), tl.maximum(a, b), tl.abs(a), a < b)
    for row in tl.static_range(12):
        tl.store(out + row * BLOCK + at, results[row].to(a.dtype))


@triton.jit
def across_lanes(values, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    at = tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    tile = tl.load(values + at)
    results = (
        tl.cumsum(tile, 0),
        tl.cumsum(tile, 1),
        tl.sum(tile, 0, keep_dims=True),
        tl.min(tile, 1, keep_dims=True),
        tl.max(tile, 1, keep_dims=True),
    )
    for index in tl.static_range(5):
        tl.store(out + index * ROWS * COLUMNS + at, results[index])


@triton.jit
def product(left, right, out, SIZE: tl.constexpr):
    at = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    tl.store(out + at, tl.dot(tl.load(left + at), tl.load(right + at)))
