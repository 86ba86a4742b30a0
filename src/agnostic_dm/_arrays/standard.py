"""Whether an unfamiliar array library has what the portable engine needs."""

from functools import cache, reduce
from typing import Any

# Each has its own way in, or its own calls for what it lacks.
_FAMILIAR = ("torch", "cupy", "dask.array", "jax.numpy")
_NEEDED = """
    __array_namespace_info__ abs all any arange argmax argsort asarray astype bool broadcast_to ceil
    clip concat copysign count_nonzero cumulative_sum empty empty_like exp eye finfo float32 float64
    full full_like hypot int8 int16 int32 int64 isdtype isfinite isinf isnan linalg.diagonal
    linalg.qr linalg.solve linalg.svd linalg.svdvals log log2 max maximum mean min minimum moveaxis
    nonzero ones_like permute_dims repeat reshape result_type round searchsorted sign sort sqrt
    stack std sum take take_along_axis tile triu uint8 uint64 unique_counts unique_inverse
    unique_values unstack vecdot where zeros zeros_like
"""


@cache
def require_standard(xp: Any) -> None:
    library = xp.__name__.removeprefix("array_api_compat.")
    if library in _FAMILIAR:
        return
    if lacks := _missing_names(xp) or _missing_abilities(xp):
        raise TypeError(
            f"Arrays of {library} cannot be used: of the array API standard (2024.12) it lacks "
            f"{', '.join(lacks)}. Convert them to NumPy or torch."
        )


def _missing_names(xp: Any) -> list[str]:
    def look_up(name: str) -> Any:
        return reduce(lambda owner, part: getattr(owner, part, None), name.split("."), xp)

    return [name for name in _NEEDED.split() if look_up(name) is None]


def _missing_abilities(xp: Any) -> list[str]:
    probe = xp.zeros(1, dtype=xp.int64)
    lacks = [f"array.{name}" for name in ("device", "__dlpack__") if not hasattr(probe, name)]
    if probe.dtype != xp.int64:
        lacks.append("64-bit integers")
    try:
        probe[0] = 1
    except (TypeError, ValueError, NotImplementedError):
        lacks.append("assignment to items")
    capabilities = xp.__array_namespace_info__().capabilities()
    optional = "boolean indexing", "data-dependent shapes"
    return lacks + [name for name in optional if not capabilities[name]]
