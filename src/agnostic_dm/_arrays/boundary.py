"""What surrounds every public call, so that no algorithm meets a JAX array or rows out of order.

A *home* is the place of a caller whose arrays are only viewed. For other callers it is None.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from itertools import combinations
from typing import Any, ParamSpec, TypeVar

import numpy as np

from .devices import on_own_device
from .jax_results import for_caller
from .jax_views import is_jax, jax_device, jax_view
from .place import Array, Place, is_array, is_dask, place_of

# Arguments with a value for each row match by position, so their pandas indexes must not object.
#
# An index with the labels of another in a different order shows that one argument was sorted or
# shuffled alone. An index with other labels says nothing, and neither does an array.

_OF_THE_MAIN_ROWS = ("X", "A", "y", "b", "sample_weight", "weights", "groups", "radius")
# Each group's arguments describe the same rows. The others are compared with the first one given.
ROW_GROUPS = (
    ("X_valid", "y_valid", "sample_weight"),
    (*_OF_THE_MAIN_ROWS, "predicted", "scores"),
    ("X_val", "y_val", "sample_weight_val"),
    ("X_train", "y_train"),
)


def row_groups(parameters: list[str]) -> list[list[str]]:
    """The groups of which a function has at least two parameters."""
    groups = ([name for name in group if name in parameters] for group in ROW_GROUPS)
    return [group for group in groups if len(group) > 1]


def require_same_order(group: list[str], arguments: dict[str, Any]) -> None:
    indexes = [found for name in group for found in _indexes(name, arguments.get(name))]
    for (first, first_index), (name, index) in combinations(indexes, 2):
        if not _is_reordered(first_index, index):
            continue
        by_label = f"Pass {name}.loc[{first}.index] to match the rows by label"
        if not first_index.is_unique:
            by_label = (
                f"Some labels repeat, so {name}.loc[{first}.index] would add rows. "
                "Take both from one frame"
            )
        raise ValueError(
            f"{name} has the labels of {first}'s index in another order. {by_label}, or pass "
            f"{name}.to_numpy() if the rows match by position."
        )


def _indexes(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield an argument's index with its name, or those of a list of columns of groups."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.Series | pandas.DataFrame):
        yield name, value.index
    elif name == "groups" and isinstance(value, list | tuple) and len(value) <= 2:
        for position, column in enumerate(value):
            yield from _indexes(f"groups[{position}]", column)


def _is_reordered(first: Any, second: Any) -> bool:
    if len(first) != len(second) or first.nlevels != second.nlevels:
        return False
    if first.names != second.names and set(first.names) == set(second.names) - {None}:
        second = second.reorder_levels(first.names)
    if first.equals(second):
        return False
    # Codes compare labels by value, where `equals` may also tell their dtypes apart.
    codes, labels = first.append(second).factorize(use_na_sentinel=False)
    halves = np.split(codes, 2)
    have_all_labels = all(np.bincount(half, minlength=len(labels)).all() for half in halves)
    return have_all_labels and not np.array_equal(halves[0], halves[1])


Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# The parameters that decide where a call runs, and those that must be there too. Others follow.
_LEADING = ("X", "X_valid", "A")
_BESIDE = ("Y", "X_train")
_home: ContextVar[Place | None] = ContextVar("agnostic_dm_home", default=None)


def caller_home() -> Place | None:
    """Of the public call that is running."""
    return _home.get()


def home_of(value: Any) -> Place | None:
    return Place(sys.modules["jax.numpy"], jax_device(value)) if is_jax(value) else None


def viewed(value: Any) -> Any:
    return jax_view(value) if is_jax(value) else value


def public_call(
    function: Callable[Arguments, Result],
    array_of_model: Callable[[Any], Any] = lambda _: None,
    home_of_model: Callable[[Any], Place | None] = lambda _: None,
) -> Callable[Arguments, Result]:
    """Run on the data's device, on views of JAX arrays. A call without data follows its model."""
    on_device: Callable[..., Result] = on_own_device(function, array_of_model)
    names = list(inspect.signature(function).parameters)
    leading = next((name for name in names if name in _LEADING), "")
    groups = row_groups(names)

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        for group in groups:
            require_same_order(group, dict(zip(names, args, strict=False), **kwargs))
        if "jax" not in sys.modules:
            return on_device(*args, **kwargs)
        has_jax = any(map(is_jax, (*args, *kwargs.values())))
        if not has_jax and _home.get() is not None:  # One public call is making another.
            return on_device(*args, **kwargs)
        given = dict(zip(names, args, strict=False), **kwargs)
        if given.get(leading) is not None:
            home = _home_of_data(leading, given)
        else:
            home = home_of_model(args[0]) if args else None
        if not has_jax and home is None:
            return on_device(*args, **kwargs)
        with _working_for(home):
            result = on_device(*map(viewed, args), **{k: viewed(v) for k, v in kwargs.items()})
        return for_caller(result, home)

    return call


def call_back(function: Callable[..., Any], *arrays: Array) -> Any:
    """The caller's own function gets the caller's kind of arrays."""
    home = _home.get()
    with _working_for(None):
        return viewed(function(*for_caller(arrays, home)))


def overriding(method: Callable[..., Any]) -> Callable[..., Any]:
    """For a method of the caller's own subclass, which ours may call with a view of `X`."""

    @wraps(method)
    def call(model: Any, /, *args: Any, **kwargs: Any) -> Any:
        if caller_home() is None or not args:  # cloudpickle could not take `_home` itself.
            return method(model, *args, **kwargs)
        return call_back(lambda X: method(model, X, *args[1:], **kwargs), args[0])

    return call


@contextmanager
def _working_for(home: Place | None) -> Iterator[None]:
    token = _home.set(home)
    try:
        yield
    finally:
        _home.reset(token)


def _home_of_data(leading: str, given: dict[str, Any]) -> Place | None:
    """Their views would hide that two arrays are at different places."""
    data = given[leading]
    if is_dask(data) and is_jax(data._meta):
        raise TypeError(
            f"{leading} is a Dask array of JAX blocks, and blocks must be NumPy or CuPy. "
            f"Pass {leading}.map_blocks(numpy.asarray)."
        )
    home = home_of(data)
    for name in _BESIDE:
        other = given.get(name)
        if is_array(other) and home_of(other) != home:
            place = place_of(data) if is_array(data) else "the host"
            raise ValueError(
                f"{leading} is on {place} but {name} is on {place_of(other)}. "
                "Move one to the other."
            )
    return home
