"""What surrounds every public call, so that no algorithm meets a JAX array or rows out of order.

A *home* is the place of a caller whose arrays are only viewed. For other callers it is None.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from .cuda import on_own_device
from .jax_results import for_caller
from .jax_views import is_jax, jax_device, jax_view
from .place import Array, Place, is_array, is_dask, place_of
from .row_order import require_same_order, row_groups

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
