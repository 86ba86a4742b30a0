"""A stand-in for CuPy 14: its names and its refusals, over NumPy's arithmetic.

`pytest --backend cupy-stand-in` imports it as `cupy`, so array-api-compat and Dask take their real
CuPy paths. It has only names that CuPy has. Like CuPy, it

- refuses host arrays as operands, and never turns into a NumPy array unasked;
- allocates on the thread's current device, and refuses operands on another;
- gives 0-D arrays where NumPy gives scalars, and holds no text;
- flushes float32 subnormals to zero in arithmetic;
- lets `argpartition` break ties in another way than NumPy.

It shows nothing about CuPy's own kernels, their rounding, streams or speed.
"""

import sys
from types import ModuleType, SimpleNamespace

import numpy as np

from . import cuda, fft, linalg  # noqa: F401
from ._core import allocate, arithmetic, copying, ndarray, ufunc, viewing

__version__ = "14.2.0"

_NUMPYS_OWN = """
    bool_ int8 int16 int32 int64 intp uint8 uint16 uint32 uint64 float16 float32 float64 complex64
    complex128 integer signedinteger unsignedinteger floating complexfloating number
    dtype finfo iinfo isdtype issubdtype inf nan pi newaxis broadcast_shapes"""
_VIEWING = "broadcast_to diagonal expand_dims moveaxis reshape squeeze swapaxes transpose"
_COPYING = """
    empty empty_like eye full full_like linspace ones ones_like zeros zeros_like concatenate flip
    matmul stack take take_along_axis tensordot tile tril triu where"""
_ARITHMETIC = """
    all any argmax argmin clip cumsum einsum isin max mean min nonzero prod round searchsorted std
    sum unique var"""
_UFUNCS = """
    abs add arccos arccosh arcsin arcsinh arctan arctan2 arctanh ceil conj copysign divide equal exp
    floor hypot invert isfinite isinf isnan left_shift log log2 logical_and logical_not logical_or
    maximum minimum multiply nextafter power right_shift sign sqrt subtract trunc
    cos sin square"""

globals().update({name: getattr(np, name) for name in _NUMPYS_OWN.split()})
globals().update({name: viewing(getattr(np, name)) for name in _VIEWING.split()})
globals().update({name: copying(getattr(np, name)) for name in _COPYING.split()})
globals().update({name: arithmetic(getattr(np, name)) for name in _ARITHMETIC.split()})
globals().update({name: ufunc(getattr(np, name)) for name in _UFUNCS.split()})

# Dask's own serializer for CuPy sends device pointers and calls the CUDA driver. If it fails, the
# client waits for ever. With an empty module in its place, Dask pickles the arrays.
sys.modules["distributed.protocol.cupy"] = ModuleType("distributed.protocol.cupy")


def array(obj, dtype=None, copy=True, order="K"):
    """On the current device, from the host or from any device."""
    if not isinstance(obj, ndarray):
        return allocate(np.array(obj, dtype, order=order))
    here = obj if obj.device == cuda.Device() else obj.copy()
    return here.astype(obj.dtype if dtype is None else dtype, order, copy)


def asarray(a, dtype=None, order=None):
    return array(a, dtype, copy=False, order=order or "K")


def broadcast_arrays(*arrays):
    shape = np.broadcast_shapes(*(a.shape for a in arrays))
    return tuple(viewing(np.broadcast_to)(a, shape) for a in arrays)


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


ascontiguousarray = viewing(np.ascontiguousarray)


def can_cast(from_, to, casting="safe"):
    return np.can_cast(result_type(from_), to, casting)


def result_type(*arrays_and_dtypes):
    return np.result_type(*(a.dtype if isinstance(a, ndarray) else a for a in arrays_and_dtypes))


def get_default_memory_pool():
    return SimpleNamespace(get_limit=lambda: 0, total_bytes=lambda: 0, used_bytes=lambda: 0)


@copying
def arange(start, stop=None, step=1, dtype=None):
    return np.arange(start, stop, step, dtype)


@copying
def argsort(a, axis=-1, kind=None):
    return np.argsort(a, axis, stable=True)


@copying
def sort(a, axis=-1, kind=None):
    return np.sort(a, axis, stable=True)


@copying
def argpartition(a, kth, axis=-1):
    """Ties go to the last, to expose code that counts on the first."""
    if not 0 <= kth < a.shape[axis]:
        raise ValueError(f"kth(={kth}) out of bounds {a.shape[axis]}")
    return a.shape[axis] - 1 - np.argsort(np.flip(a, axis), axis, stable=True)


@arithmetic
def count_nonzero(a, axis=None):
    return np.count_nonzero(a, axis)


def repeat(a, repeats, axis=None):
    if isinstance(repeats, ndarray):
        raise ValueError("cupy.ndarray cannot be specified as `repeats` argument.")
    return copying(np.repeat)(a, repeats, axis)
