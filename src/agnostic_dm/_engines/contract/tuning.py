"""Tools for tuned engines: declare which calls a kernel takes, and compile the shared rules."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import wraps
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

from ..._arrays import Place

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Resources:
    """The device, threads and memory that a primitive may use."""

    place: Place  # where the work is done: CPU tensors reach the kernels as NumPy views
    n_threads: int  # our own threads; 1 where the array library brings its own parallelism
    memory_limit: int  # bytes of scratch space for all threads together


def instead_of(
    portable: Callable[Arguments, Result], *, when: Callable[..., Any]
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Decorate a tuned primitive so that calls that `when` rejects go to the portable one."""

    def declare(tuned: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(tuned)
        def primitive(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            return (tuned if when(*args, **kwargs) else portable)(*args, **kwargs)

        return primitive

    return declare


def changed_options(options: Any) -> dict[str, Any]:
    """Return the fields of a named tuple that are not at their defaults."""
    defaults = options._field_defaults.items()
    return {name: v for name, v in options._asdict().items() if (name, v) not in defaults}


def uses_only(options: Any, known: Collection[str]) -> bool:
    """Return whether every option outside `known` is at its default.

    A kernel asks this so that it declines an option that is added later, and never ignores it.
    """
    return all(name in known for name in changed_options(options))


def rebound(function: Any, **names: Any) -> Any:
    """Copy a function, replacing some of its globals with a compiler's own versions."""
    return FunctionType(function.__code__, function.__globals__ | names)
