"""What a primitive may use."""

from dataclasses import dataclass

from ..._arrays import Place


@dataclass(frozen=True)
class Resources:
    place: Place  # where the work is done: CPU tensors reach the kernels as NumPy views
    n_threads: int  # our own threads; 1 where the array library brings its own parallelism
    memory_limit: int  # bytes of scratch space for all threads together
