"""Counts of what a call would ask of a GPU, taken on torch's CPU or array-api-strict's devices."""

import math
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest

from agnostic_dm._arrays import Place


@dataclass
class Traffic:
    calls: int = 0
    waits: list[str] = field(default_factory=list)  # what made the host wait, each time
    largest_download: int = 0  # in values
    bytes: int = 0  # read and written; on torch only

    def upload(self, place, array):
        if array.size and place.library != "numpy":
            self.waits.append("upload")

    def download(self, array):
        self.waits.append("download")
        self.largest_download = max(self.largest_download, math.prod(array.shape))


def _before(patch, owner, name, note):
    original = getattr(owner, name)

    def noted(*args, **kwargs):
        note(*args)
        return original(*args, **kwargs)

    patch.setattr(owner, name, noted)


def bytes_moved(name, args, kwargs, result):
    """Each operand is read once and each result written once, but a broadcast axis counts once.

    A gather reads only what it takes, and a scatter reads and writes only what it touches.
    """
    import torch
    from torch.utils._pytree import tree_leaves

    def size(value):
        tensors = [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]
        lengths = (
            [n for n, step in zip(t.shape, t.stride(), strict=True) if step] for t in tensors
        )
        return sum(math.prod(n) * t.element_size() for n, t in zip(lengths, tensors, strict=True))

    if name in ("index", "index_select", "gather", "take"):
        return size((args[1:], kwargs)) + 2 * size(result)
    if name in ("scatter_", "scatter_add_", "scatter_reduce_", "index_add_"):
        return size((args[1:], kwargs)) + 2 * args[2].numel() * result.element_size()
    if name.startswith("empty") or name in ("_unsafe_view", "lift_fresh"):
        return 0
    return size((args, kwargs)) + size(result)


@contextmanager
def _watch_torch(traffic, patch):
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    # Each gives a Python number, a shape that depends on values, or a check of them.
    waiting = ("_local_scalar", "is_nonzero", "equal", "nonzero", "masked_select", "_unique")
    waiting += ("unique", "bincount", "_linalg_check_errors", "_linalg_svd")

    def waits(name, args, kwargs):
        if name == "repeat_interleave":
            return kwargs.get("output_size") is None
        if name in ("index", "index_put", "index_put_"):
            is_fill = name != "index" and args[2].numel() == 1
            return not is_fill and any(i is not None and i.dtype == torch.bool for i in args[1])
        return name.startswith(waiting)

    class Watch(TorchDispatchMode):
        @classmethod
        def _should_skip_dynamo(cls):
            return False  # Importing the compiler takes longer than all these tests.

        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            name, kwargs = operator.overloadpacket.__name__, kwargs or {}
            traffic.calls += not operator.is_view
            if waits(name, args, kwargs):
                traffic.waits.append(name)
            result = operator(*args, **kwargs)
            if not operator.is_view:
                traffic.bytes += bytes_moved(name, args, kwargs, result)
            return result

    for name in ("numpy", "tolist", "cpu", "__dlpack__"):
        _before(patch, torch.Tensor, name, lambda tensor, *_: traffic.download(tensor))
    with Watch():
        yield


@contextmanager
def _watch_strict(traffic, patch):
    import array_api_strict as strict

    array_type = type(strict.zeros(1))

    def made(*args, new=array_type._new, **kwargs):
        traffic.calls += 1
        return new(*args, **kwargs)

    def indexed(_, key):
        if isinstance(key, array_type) and key.dtype == strict.bool:
            traffic.waits.append("index")

    patch.setattr(array_type, "_new", staticmethod(made))
    _before(patch, array_type, "__getitem__", indexed)
    _before(patch, array_type, "__dlpack__", lambda array, *_: traffic.download(array))
    for owner, names in (
        (array_type, ("__bool__", "__int__", "__float__", "__index__")),
        (strict, ("nonzero", "repeat", "unique_values", "unique_counts")),
        (strict.linalg, ("svd", "svdvals", "solve")),
    ):
        for name in names:
            _before(patch, owner, name, lambda *_, name=name: traffic.waits.append(name))
    yield


def traffic_of(backend, call):
    traffic = Traffic()
    watch = _watch_strict if backend.name == "strict" else _watch_torch
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Place, "is_host", property(lambda place: place.library == "numpy"))
        if backend.name != "strict":
            # torch waits for a copy from pageable memory too.
            _before(patch, Place, "_from_numpy", traffic.upload)
        with watch(traffic, patch):
            call()
    return traffic
