"""The stand-in's array, and the three kinds of call on it: views, copies and arithmetic."""

import operator
import sys
from functools import wraps

import numpy as np

from .cuda.device import Device, get_device_id

_FLOAT32 = np.dtype(np.float32)
_SMALLEST_NORMAL = np.finfo(np.float32).smallest_normal
_SEQUENCES = tuple | list
_NUMPY_ONLY_KEYWORDS = {"device", "initial", "stable", "where"}


def allocate(values, device_id=None):
    """NumPy's result as the stand-in's, by default on the current device. A scalar becomes 0-D."""
    if isinstance(values, tuple):
        return tuple(allocate(part, device_id) for part in values)
    array = object.__new__(ndarray)
    array.memory = np.asarray(values)
    array.device_id = get_device_id() if device_id is None else device_id
    if array.memory.dtype.kind not in "biufc":
        raise ValueError(f"Unsupported dtype {array.dtype}")
    return array


def read(operand):
    """An operand as a kernel sees it: only the current device's memory is within reach."""
    if isinstance(operand, ndarray):
        if operand.device_id != (current := get_device_id()):
            raise ValueError(
                f"The array is on device {operand.device_id}, but device {current} is current."
            )
        return operand.memory
    if isinstance(operand, np.ndarray):
        raise TypeError(f"Unsupported type {type(operand)}")
    if isinstance(operand, _SEQUENCES):
        return type(operand)(map(read, operand))
    return operand


def flush(values):
    """CuPy compiles with -ftz=true, so arithmetic reads and writes float32 subnormals as zero."""
    if hasattr(values, "dtype") and values.dtype == _FLOAT32:
        is_subnormal = (abs(values) < _SMALLEST_NORMAL) & (values != 0)
        if is_subnormal.any():
            return np.where(is_subnormal, values * 0, values)
    return values


def copying(function):
    """A call that keeps subnormals: it only moves values, or belongs to cuBLAS or cuSOLVER."""
    silent = np.errstate(all="ignore")(function)  # A GPU warns of nothing.

    @wraps(function)
    def call(*operands, **options):
        if unknown := _NUMPY_ONLY_KEYWORDS & options.keys():
            raise TypeError(f"{function.__name__}() got unexpected keywords {unknown}")
        options = {name: read(value) for name, value in options.items()}
        return allocate(silent(*read(operands), **options))

    return call


def arithmetic(function):
    """A call that CuPy compiles a kernel for."""

    @wraps(function)
    def flushed(*operands, **options):
        if isinstance(operands[0], _SEQUENCES):
            raise TypeError(f"Unsupported type {type(operands[0])}")
        return flush(function(*map(flush, operands), **options))

    return copying(flushed)


def viewing(function):
    """A call that works on any device, unless it has to copy."""

    @wraps(function)
    def call(array, *arguments, **options):
        result = function(array.memory, *arguments, **options)
        if result.size == 0 or np.may_share_memory(result, array.memory):
            return allocate(result, array.device_id)
        return copying(function)(array, *arguments, **options)

    return call


class ufunc:
    def __init__(self, function):
        self.function = function
        self.kernel = arithmetic(function)
        self.__name__ = function.__name__

    def __call__(self, *operands, **options):
        return self.kernel(*operands, **options)

    def at(self, array, index, values):
        if array.dtype not in (np.int32, np.uint32, np.uint64, np.float32, np.float64):
            raise TypeError(f"cupy.{self.__name__}.at does not support {array.dtype}")
        self.function.at(*read((array, index, values)))


def _binary(function):
    """An operator's plain, reflected and in-place methods."""
    kernel = copying(function) if function is np.matmul else arithmetic(function)

    def plain(array, other):
        if isinstance(other, ndarray | np.ndarray | np.generic | int | float):
            return kernel(array, other)
        return NotImplemented

    def reflected(array, other):
        return kernel(other, array)

    def in_place(array, other):
        with np.errstate(all="ignore"):
            np.copyto(read(array), kernel(array, other).memory, casting="same_kind")
        return array

    return plain, reflected, in_place


def _of_memory(name):
    return property(operator.attrgetter(f"memory.{name}"))


def _read_index(index):
    """The index for NumPy, and whether it makes a view. It alone may hold host arrays."""
    parts = index if isinstance(index, tuple) else (index,)
    if any(isinstance(part, ndarray | np.ndarray | list) for part in parts):
        return tuple(read(part) if isinstance(part, ndarray) else part for part in parts), False
    # With an ellipsis, NumPy gives a 0-D view in place of a scalar.
    return parts if any(part is ... for part in parts) else (*parts, ...), True


class ndarray:
    """`memory`, a NumPy array, and `device_id` are for the stand-in and its own tests alone."""

    __module__ = "cupy"
    __array_priority__ = 100
    __hash__ = None

    dtype = _of_memory("dtype")
    flags = _of_memory("flags")
    itemsize = _of_memory("itemsize")
    nbytes = _of_memory("nbytes")
    ndim = _of_memory("ndim")
    shape = _of_memory("shape")
    size = _of_memory("size")
    strides = _of_memory("strides")

    device = property(lambda array: Device(array.device_id))
    T = property(viewing(np.transpose))
    mT = property(viewing(np.matrix_transpose))
    ravel = viewing(np.ndarray.ravel)
    reshape = viewing(np.ndarray.reshape)
    transpose = viewing(np.ndarray.transpose)
    view = viewing(np.ndarray.view)

    all = arithmetic(np.all)
    any = arithmetic(np.any)
    clip = arithmetic(np.clip)
    max = arithmetic(np.max)
    mean = arithmetic(np.mean)
    min = arithmetic(np.min)
    sum = arithmetic(np.sum)

    __add__, __radd__, __iadd__ = _binary(np.add)
    __sub__, __rsub__, __isub__ = _binary(np.subtract)
    __mul__, __rmul__, __imul__ = _binary(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _binary(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary(np.floor_divide)
    __mod__, __rmod__, __imod__ = _binary(np.remainder)
    __pow__, __rpow__, __ipow__ = _binary(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _binary(np.matmul)
    __and__, __rand__, __iand__ = _binary(np.bitwise_and)
    __or__, __ror__, __ior__ = _binary(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _binary(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _binary(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _binary(np.right_shift)
    __eq__ = _binary(np.equal)[0]
    __ne__ = _binary(np.not_equal)[0]
    __lt__ = _binary(np.less)[0]
    __le__ = _binary(np.less_equal)[0]
    __gt__ = _binary(np.greater)[0]
    __ge__ = _binary(np.greater_equal)[0]
    __abs__ = arithmetic(np.absolute)
    __neg__ = arithmetic(np.negative)
    __invert__ = arithmetic(np.invert)

    _cast = arithmetic(np.ndarray.astype)

    def astype(self, dtype, order="K", copy=True):
        if self.dtype != dtype:
            return self._cast(dtype, order)
        return copying(np.copy)(self, order) if copy else self

    def copy(self, order="C"):
        """To the current device, from any."""
        return allocate(self.get(order))

    def __getitem__(self, index):
        index, is_view = _read_index(index)
        return allocate((self.memory if is_view else read(self))[index], self.device_id)

    def __setitem__(self, index, value):
        index, is_view = _read_index(index)
        if isinstance(value, ndarray):
            value = read(value.astype(self.dtype, copy=False))
        elif is_view and np.ndim(value):
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        read(self)[index] = value

    def __len__(self):
        return len(self.memory)

    def __iter__(self):
        return (self[row] for row in range(len(self)))

    def get(self, order="C"):
        return np.array(self.memory, order=order)

    def item(self):
        return self.memory.item()

    def tolist(self):
        return self.memory.tolist()

    def __bool__(self):
        return bool(self.memory)

    def __int__(self):
        return int(self.memory)

    def __float__(self):
        return float(self.memory)

    def __format__(self, specification):
        return format(self.memory, specification)

    def __repr__(self):
        return repr(self.memory)

    def __reduce__(self):
        """A pickle does not keep the device."""
        return allocate, (self.get("A"),)

    def __deepcopy__(self, memo):
        with self.device:
            return self.copy()

    def __dlpack_device__(self):
        return 2, self.device_id  # kDLCUDA

    def __dlpack__(self, *, dl_device=None, max_version=None, **options):
        if dl_device != (1, 0):  # kDLCPU
            raise BufferError("The stand-in exports only copies on the host.")
        return self.get().__dlpack__(max_version=max_version)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __array_ufunc__(self, function, method, *operands, **options):
        return ufunc(function)(*operands, **options) if method == "__call__" else NotImplemented

    def __array_function__(self, function, types, operands, options):
        """Dask calls NumPy's functions on its blocks."""
        own = getattr(sys.modules["cupy"], function.__name__, None)
        return NotImplemented if own in (None, function) else own(*operands, **options)
