"""The settings that change how a result is computed, never the result."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from .parameters import check_choice, check_integer

ENGINES = ("auto", "portable", "numba", "triton")


class Config(NamedTuple):
    engine: str = "auto"
    n_threads: int | None = None
    memory_limit: int | None = None  # the default depends on the device: see `memory_limit_at`


_DEFAULTS = Config()
_current = ContextVar("agnostic_dm_config", default=_DEFAULTS)


def get_config() -> Config:
    return _current.get()


@contextmanager
def config_context(
    *, engine: str | None = None, n_threads: int | None = None, memory_limit: int | None = None
) -> Iterator[None]:
    """Set the engine, threads and scratch memory of the calls that this thread makes in the block.

    A setting left at None keeps the value of the enclosing block.

    Parameters
    ----------
    engine : {"auto", "portable", "numba", "triton"}, optional
        "portable" uses the array library alone; "numba" uses compiled kernels on host memory,
        and "triton" on a GPU. The default, "auto", chooses between the first two.
    n_threads : int, optional
        Threads for work on the host. The default is the available cores, or ``OMP_NUM_THREADS``
        where that is lower. An estimator's ``n_jobs`` takes precedence.
    memory_limit : int, optional
        Bytes of scratch space, beyond inputs and results, by which tiles, blocks and groups of
        trees are sized. The default is 256 MiB, or for trees 128 MiB a thread if that is more and
        is free. On a GPU it is a quarter of the free memory, up to 16 GiB.

    Returns
    -------
    context manager
        For a ``with`` statement. The earlier settings return when its block ends.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> with adm.config_context(engine="portable", n_threads=1):
    ...     model = adm.LinearRegression().fit([[0], [1]], [1.0, 3.0])
    >>> model.engine_
    'portable'
    """
    config = get_config()
    if engine is not None:
        config = config._replace(engine=check_choice("engine", engine, ENGINES))
    if n_threads is not None:
        config = config._replace(n_threads=check_integer("n_threads", n_threads, 1))
    if memory_limit is not None:
        config = config._replace(memory_limit=check_integer("memory_limit", memory_limit, 1))
    token = _current.set(config)
    try:
        yield
    finally:
        _current.reset(token)
