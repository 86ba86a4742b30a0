"""Work follows the data, whichever device the library would take by itself; and MPS's gaps."""

from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.base import clone

import agnostic_dm as adm
from agnostic_dm._arrays import linalg, scatter_min, segments as scatter, torch_quirks as mps

from . import tour
from .backends import ENGINES
from .tree.helpers import assert_same_trees


@pytest.fixture
def elsewhere(backend):
    """A context in which the library's own choice of device is not that of the data."""
    if backend.name.startswith("torch"):
        return lambda: backend.xp.device("meta")  # as after `torch.set_default_device("meta")`
    if not backend.name.startswith("cupy") or backend.xp.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs torch, or CuPy with two devices")
    return lambda: backend.xp.cuda.Device(1)


@pytest.mark.parametrize("model", tour.MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.filterwarnings("ignore:.*out.of.bag")
def test_every_member_of_a_model(backend, engine, elsewhere, model):
    X, y = tour.data(backend, model)
    expected = tour.members_of(clone(model).fit(X, y), X, y)
    with elsewhere():
        found = tour.members_of(clone(model).fit(X, y), X, y)
    np.testing.assert_equal(found, expected)


def test_every_function(backend, engine, elsewhere):
    X, y = tour.data(backend)
    labels = y > 1
    expected = tour.functions(X, y, labels)
    with elsewhere():
        np.testing.assert_equal(tour.functions(X, y, labels), expected)


def test_tensors_reach_tritons_kernels_as_they_are(backend, torch, elsewhere):
    if "triton" not in ENGINES[backend.name] or not backend.name.startswith("torch"):
        pytest.skip("needs --backend torch-simulator or torch-cuda")
    pytest.importorskip("triton")
    X, y = tour.data(backend)
    A, b = X.reshape(4, 10, 3), y.reshape(4, 10)
    with elsewhere(), adm.config_context(engine="triton"):
        found = adm.lstsq(A, b).solution
        nearest = adm.knn(X[:4].float(), X.float(), k=1)[1]
        tree = adm.DecisionTreeRegressor(max_depth=1).fit(X, y)
    torch.testing.assert_close(found, adm.lstsq(A, b).solution)
    assert nearest.tolist() == [[0], [1], [2], [3]]
    assert_same_trees(tree, clone(tree).fit(X, y))


def test_files_and_pictures(backend, elsewhere, tmp_path):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    X, y = tour.data(backend)
    model = adm.DecisionTreeRegressor(max_depth=2).fit(X, y)
    with elsewhere():
        adm.save(model, tmp_path / "tree")
        predicted = adm.load(tmp_path / "tree", to=X).predict(X)
        axes = [
            adm.plot.tree(model, ax=figure.add_subplot()),
            adm.plot.importances(model, ax=figure.add_subplot()),
            adm.plot.decision_surface(model, X, y, resolution=3, ax=figure.add_subplot()),
            adm.plot.partial_dependence(model.partial_dependence(X, 0), ax=figure.add_subplot()),
        ]
    np.testing.assert_array_equal(backend.numpy(predicted), backend.numpy(model.predict(X)))
    assert all(ax.has_data() or ax.texts for ax in axes)


@pytest.mark.parametrize("model", [adm.LinearRegression(), tour.MODELS[8]], ids=["plane", "trees"])
def test_exported_modules(backend, torch, elsewhere, model):
    X, y = tour.data(backend)
    model = clone(model).fit(X, y)
    with elsewhere():
        found = model.to_torch()(X)
    torch.testing.assert_close(found, model.predict(X))


@contextmanager
def as_if_on_mps(torch, version):
    """Tensors take MPS's branches. That shows nothing about MPS itself."""
    with pytest.MonkeyPatch.context() as patch, adm.config_context(engine="portable"):
        for module in (linalg, mps, scatter):
            patch.setattr(module, "is_mps", lambda place: place.library == "torch")
        patch.setattr(torch, "__version__", torch.torch_version.TorchVersion(version))
        yield patch


@pytest.mark.parametrize("version", ["2.9.1", "2.12.0"])
@pytest.mark.parametrize("model", [adm.DecisionTreeClassifier(), adm.KNeighborsClassifier()])
def test_sums_that_an_old_torch_would_cut_on_mps_are_refused(backend, torch, model, version):
    X, y = tour.data(backend, model)
    message = rf"torch {version} cuts 64-bit sums.*Upgrade to torch 2\.13"
    with as_if_on_mps(torch, version), pytest.raises(RuntimeError, match=message):
        clone(model).fit(X, y).predict(X)


def test_mps_needs_neither_qr_nor_a_minimum_by_index(backend, torch):
    X, y = tour.data(backend)
    singular = X[:, [0, 1, 1]]
    expected = adm.LinearRegression().fit(singular, y)
    with as_if_on_mps(torch, "2.13.0") as patch:
        patch.setattr(backend.xp.linalg, "qr", None)
        patch.setattr(torch.Tensor, "scatter_reduce_", None)
        found = adm.LinearRegression().fit(singular, y)
        torch.testing.assert_close(found.singular_, expected.singular_)
        least = scatter_min(backend.asarray([0, 2, 0]), backend.asarray([2**40, 5, -(2**40)]), 3, 9)
    torch.testing.assert_close(found.coef_, expected.coef_)
    assert least.tolist() == [-(2**40), 9, 5]


def test_an_exported_module_refuses_mps(backend, torch, monkeypatch):
    X, y = tour.data(backend)
    module = adm.LinearRegression().fit(X, y).to_torch()
    monkeypatch.setattr(torch.Tensor, "is_mps", True)
    with pytest.raises(TypeError, match=r"float64, which MPS lacks\. Run it on the CPU"):
        module(X)
