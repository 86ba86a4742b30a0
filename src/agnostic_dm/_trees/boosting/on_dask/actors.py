"""Objects that keep their state on Dask's workers, for fits that visit their rows many times.

On a cluster each worker holds one *actor*, which the client calls directly. Dask cannot repeat such
a call as it would a task, so the loss of a worker is an error here, and the caller starts anew.
"""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ...._arrays import HOST, place_of
from ...._arrays.devices import cupy_arrays_in, current_device, move_cupy_arrays
from ...._data.dask_tasks import (
    Delayed,
    compute,
    count_threads,
    current_client,
    on_host,
    on_one_thread,
    waiting_for_tasks,
)
from ...._runtime.threads import thread_map

_SECONDS_BETWEEN_CHECKS = 1


class WorkerLostError(Exception):
    """A worker has left the cluster, and its actor's state with it."""


class _Actor:
    """Runs the methods of `kind(place, n_threads, *arguments)` on its GPU, if it has one."""

    def __init__(
        self, run: Callable[..., Any], kind: type, n_threads: int, *arguments: Any
    ) -> None:
        on_gpus = cupy_arrays_in(arguments)
        self._run, self._place = run, place_of(on_gpus[0]) if on_gpus else HOST
        n_threads = 1 if on_gpus else n_threads
        with current_device(self._place):
            self._state = run(
                kind, self._place, n_threads, *move_cupy_arrays(self._place, arguments)
            )

    def call(self, name: str, *arguments: Any) -> Any:
        with current_device(self._place):
            return on_host(self._run(getattr(self._state, name), *arguments))


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


class Actors:
    """One object on each worker. Each serves a run of the blocks, of about equal `sizes`."""

    def __init__(
        self, kind: type, arguments_of: Callable[[slice], list[Delayed]], sizes: Sequence[int]
    ) -> None:
        self._client = client = current_client()
        self._futures: list[Any] = []
        threads = client.nthreads() if client else {}
        self._workers = sorted(threads)
        count = max(1, len(self._workers)) if client else count_threads()
        middles = (np.cumsum(sizes) - np.divide(sizes, 2)) * count // sum(sizes)
        bounds = np.unique(np.searchsorted(middles.clip(max=count - 1), np.arange(count + 1)))
        self.shares = list(itertools.starmap(slice, itertools.pairwise(bounds.tolist())))
        make = partial(_Actor, on_one_thread(_call), kind)
        if not client:
            self._actors = [make(1, *own) for own in compute(list(map(arguments_of, self.shares)))]
            return
        inputs = []
        try:
            for share, worker in zip(self.shares, self._workers or [None], strict=False):
                where = {"workers": [worker], "allow_other_workers": True} if worker else {}
                arguments = client.compute(arguments_of(share), **where)
                inputs += arguments
                own = threads.get(worker, 1), *arguments
                self._futures.append(client.submit(make, *own, actor=True, pure=False, **where))
            with waiting_for_tasks():
                self._actors = client.gather(self._futures)
            self._workers = [
                at for places in client.who_has(self._futures).values() for at in places
            ]
        except BaseException as error:
            self.close()
            if isinstance(error, Exception) and self._lacks_a_worker():
                raise WorkerLostError from error
            raise
        finally:
            for future in inputs:
                future.release()

    def ask(self, name: str, *arguments: Any) -> list[Any]:
        """Call a method of every object at once, and return the results."""
        return self.ask_each(name, [arguments] * len(self._actors))

    def ask_each(self, name: str, arguments: Sequence[Sequence[Any]]) -> list[Any]:
        """Do `ask`, with other arguments for each object."""
        if not self._client:
            pairs = list(zip(self._actors, arguments, strict=True))
            return thread_map(lambda pair: pair[0].call(name, *pair[1]), pairs, len(pairs))
        try:
            calls = [
                actor.call(name, *own) for actor, own in zip(self._actors, arguments, strict=True)
            ]
            return list(map(self._wait, calls))
        except Exception as error:
            if isinstance(error, OSError) or self._lacks_an_actor():
                raise WorkerLostError from error
            raise

    def _lacks_a_worker(self) -> bool:
        return not set(self._workers) <= set(self._client.nthreads())

    def _lacks_an_actor(self) -> bool:
        is_dropped = any(future.status != "finished" for future in self._futures)
        return is_dropped or self._lacks_a_worker()

    def _wait(self, call: Any) -> Any:
        while True:
            with suppress(TimeoutError):
                return call.result(_SECONDS_BETWEEN_CHECKS)
            if self._lacks_an_actor():
                raise ConnectionError("The worker has left the cluster.")

    def close(self) -> None:
        """Free the workers' memory."""
        self._actors = []
        if self._futures:  # Each actor holds its own future, so to release ours is not enough.
            self._client.cancel(self._futures)
