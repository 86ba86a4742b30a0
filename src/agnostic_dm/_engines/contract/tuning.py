"""How a tuned engine declares what it handles, and compiles the rules that array code runs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import wraps
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

from ..._arrays import Place

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def instead_of(
    portable: Callable[Arguments, Result], *, when: Callable[..., Any]
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """A tuned primitive takes the calls that `when` accepts. The portable one takes all others."""

    def declare(tuned: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(tuned)
        def primitive(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            return (tuned if when(*args, **kwargs) else portable)(*args, **kwargs)

        return primitive

    return declare


def changed_options(options: Any) -> dict[str, Any]:
    """The fields of a named tuple that are not at their defaults."""
    defaults = options._field_defaults.items()
    return {name: v for name, v in options._asdict().items() if (name, v) not in defaults}


def uses_only(options: Any, known: Collection[str]) -> bool:
    """Whether all other options are off. One that is added later is then never just ignored."""
    return all(name in known for name in changed_options(options))


def rebound(function: Any, **names: Any) -> Any:
    """The same code, with a compiler's own versions of some functions that it calls."""
    return FunctionType(function.__code__, function.__globals__ | names)


# What a primitive may use.


@dataclass(frozen=True)
class Resources:
    place: Place  # where the work is done: CPU tensors reach the kernels as NumPy views
    n_threads: int  # our own threads; 1 where the array library brings its own parallelism
    memory_limit: int  # bytes of scratch space for all threads together
