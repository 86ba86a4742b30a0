"""Kernels on CuPy arrays: the stand-in's memory in the simulator, and mock streams."""

from types import SimpleNamespace

import numpy as np
import pytest

import agnostic_dm as adm
from agnostic_dm._arrays import place_of

from . import simulator, tour
from .tree.helpers import assert_same_trees


@pytest.fixture
def cuda(backend):
    if backend.name != "cupy-stand-in":
        pytest.skip("needs --backend cupy-stand-in")
    pytest.importorskip("triton")
    pytest.importorskip("torch")
    from agnostic_dm._engines.triton import launcher

    simulator.install()
    return launcher.torch.cuda


@pytest.mark.parametrize("pointer", [0, 1234], ids=["null stream", "another"])
def test_a_kernel_starts_on_cupys_stream(backend, cuda, monkeypatch, pointer):
    from agnostic_dm._engines.triton import launcher

    started_on = []
    monkeypatch.setattr(backend.xp.cuda, "get_current_stream", lambda: SimpleNamespace(ptr=pointer))
    monkeypatch.setattr(launcher, "_start", lambda *_: started_on.append(cuda.streams[-1]))
    array = backend.asarray([1.0])
    launcher.launch(None, place_of(array), 1, array)
    assert started_on == [pointer]
    assert cuda.streams == ["torch's own"]


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_each_family_runs_its_kernels_on_cupy_arrays(backend, cuda):
    X, y = tour.data(backend)
    X = X.astype(np.float32)
    # A negative stride, which a tensor cannot have.
    A, b = X.reshape(4, 10, 3)[:, ::-1], y.reshape(4, 10)

    def results(engine):
        with adm.config_context(engine=engine):
            tree = adm.DecisionTreeRegressor(max_depth=2, categorical_features=[2]).fit(X, y)
            return tree, tree.predict(X), adm.knn(X[:4], X, k=2)[1], adm.lstsq(A, b).solution

    (tree, *found), (expected_tree, *expected) = results("triton"), results("portable")
    assert_same_trees(tree, expected_tree)
    for ours, portable in zip(found, expected, strict=True):
        np.testing.assert_allclose(backend.numpy(ours), backend.numpy(portable), rtol=1e-9)
