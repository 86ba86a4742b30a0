"""`to_torch` agrees with `predict`, in every way that torch runs a module."""

import copy
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

import agnostic_dm as adm

from .files import past
from .files.models import SAVED, table
from .tree.helpers import classes_of, mixed_table

NOMINAL = {"categorical_features": [2, 3, 4], "max_depth": 5, "random_state": 0}
MODELS = [
    adm.DecisionTreeClassifier(**NOMINAL),
    adm.DecisionTreeRegressor(min_samples_split=1000),
    adm.RandomForestClassifier(4, **NOMINAL),
    adm.RandomForestRegressor(4, **NOMINAL),
    adm.LinearRegression(),
    adm.LeastSquaresClassifier(),
    adm.LogisticRegression(),
    adm.TweedieRegressor(),
    adm.LinearRegression(interactions=[(0, 1), (2, 2)]),
]


def scores(model, X):
    if isinstance(model, adm.LeastSquaresClassifier):
        return model.decision_function(X)
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__)
def case(request, backend, torch):
    """A fitted model, and new rows with gaps and unseen levels if it takes them."""
    (X, y), new = mixed_table(0, 200), mixed_table(1, 50)[0]
    new[::7, 2:5] = 77.5
    if not hasattr(request.param, "max_depth"):
        X, new = np.nan_to_num(X), np.nan_to_num(new)
    y = classes_of(y, 3) if is_classifier(request.param) else y
    return clone(request.param).fit(backend.asarray(X), y), backend.asarray(new)


def test_agrees_with_predict(torch, case):
    model, X = case
    torch.testing.assert_close(model.to_torch()(X), scores(model, X))
    torch.testing.assert_close(model.to_torch()(X.float()), scores(model, X.float()))
    torch.testing.assert_close(model.to("numpy").to_torch().to(X.device)(X), scores(model, X))


def test_export_with_a_dynamic_batch_and_compile(torch, case):
    model, X = case
    program = torch.export.export(
        model.to_torch(), (X[:8],), dynamic_shapes=({0: torch.export.Dim("rows")},)
    )
    torch.export.save(program, file := io.BytesIO())
    compiled = torch.compile(model.to_torch(), backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(X), scores(model, X))
    exported = torch.export.load(file).module()
    for rows in (X, X[:1]):
        torch.testing.assert_close(exported(rows), scores(model, rows))


def test_the_model_is_in_tensors_of_its_own(torch, case):
    model, X = case
    module, expected = model.to_torch(), scores(model, X)
    state = copy.deepcopy(module.state_dict())
    for values in module._tables.values():
        values.zero_()
    torch.testing.assert_close(scores(model, X), expected)
    module.load_state_dict(state)
    torch.testing.assert_close(module(X), expected)
    assert not list(module.parameters())


DAYS = pd.to_datetime(["2024-01-01", "2024-01-02"])


@pytest.mark.parametrize("kind", [adm.DecisionTreeClassifier, adm.LeastSquaresClassifier])
@pytest.mark.parametrize(
    ("first", "second", "labels", "changed"),
    [
        ({"x": ["a", "b"]}, {"x": ["b", "c"]}, [0, 1], "levels"),
        ({"x": pd.Categorical([1, 2])}, {"x": pd.Categorical([2, 3])}, [0, 1], "levels"),
        ({"x": [0, 1]}, {"z": [0, 1]}, [0, 1], "column names"),
        ({"x": DAYS}, {"x": DAYS + pd.Timedelta("1s")}, [0, 1], "time units"),
        ({"x": [0, 1]}, {"x": [0, 1]}, [1, 2], "classes"),
    ],
)
def test_a_state_that_means_something_else_is_refused(torch, kind, first, second, labels, changed):
    ours = torch.nn.Sequential(kind().fit(pd.DataFrame(second), labels).to_torch())
    ours = pickle.loads(pickle.dumps(ours))
    theirs = torch.nn.Sequential(kind().fit(pd.DataFrame(first), [1, 0]).to_torch())
    before = copy.deepcopy(ours.state_dict())
    for strict in (True, False):
        with pytest.raises(RuntimeError, match=f"other {changed} than"):
            ours.load_state_dict(theirs.state_dict(), strict=strict)
    torch.testing.assert_close(ours.state_dict(), before)


def test_the_state_of_a_refit_loads(torch):
    X = pd.DataFrame({"x": ["a", "b"]})
    module = adm.LinearRegression().fit(X, [0.0, 1.0]).to_torch()
    module.load_state_dict(adm.LinearRegression().fit(X, [5.0, 3.0]).to_torch().state_dict())
    np.testing.assert_allclose(module(module.encode(X)), [5, 3])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", past.MODULES)
def test_a_state_of_version_1_loads(torch, name):
    folder = SAVED / "version-1" / "past"
    earlier = torch.load(folder / f"{name}.pt", weights_only=False)
    module, state = adm.load(folder / f"{name}.safetensors").to_torch(), earlier.state_dict()
    for values in module._tables.values():
        values.zero_()
    module.load_state_dict(state)
    assert "fingerprints" not in state
    rows = module.encode(past.CASES[name][1])
    torch.testing.assert_close(module(rows), earlier(rows))


def test_a_narrower_module_keeps_its_routes(torch):
    X = torch.tensor([[1 + 2.0**-23], [1 + 2.0**-22]])
    module = adm.DecisionTreeRegressor().fit(X, [0.0, 1.0]).to_torch()
    assert module.half()(X).tolist() == [0, 1]


@pytest.mark.parametrize("model", [adm.RandomForestRegressor(5), adm.LinearRegression()], ids=repr)
def test_frames_through_encode(torch, model):
    X, y, _ = table()
    X = X.assign(code=(np.arange(48) % 3 * 10 + 5), flag=y > 4).astype({"code": "category"})
    X = X if hasattr(model, "max_depth") else X.drop(columns="age")
    module = model.fit(X, np.c_[y, y**2]).to_torch()
    np.testing.assert_allclose(module(module.encode(X.iloc[:, ::-1])), model.predict(X))
    unseen = module.encode(X)
    unseen[:, 1] = 9
    if hasattr(model, "max_depth"):
        np.testing.assert_allclose(module(unseen), model.predict(X.assign(colour="blue")))
    else:
        assert module(unseen).isnan().all()


def test_gradients_flow_through_a_linear_model(torch):
    X = torch.eye(3, dtype=torch.float64)[:, :2].requires_grad_()
    model = adm.LinearRegression().fit(X, [1.0, 5.0, 2.0])
    model.to_torch()(X)[0].backward()
    torch.testing.assert_close(X.grad[0], model.coef_)


def test_refusals(torch):
    with pytest.raises(NotFittedError):
        adm.RandomForestClassifier().to_torch()
    X = np.array([[2**60], [2**60 + 1]])
    with pytest.raises(ValueError, match=r"shape \(rows, 1\); got \(2, 3\)"):
        adm.DecisionTreeClassifier().fit(X, [0, 1]).to_torch()(torch.zeros(2, 3))
    with pytest.raises(ValueError, match="cannot tell apart"):
        adm.DecisionTreeClassifier(categorical_features=[0]).fit(X, [0, 1]).to_torch()


@pytest.mark.filterwarnings("ignore")
def test_export_to_onnx(torch, case):
    pytest.importorskip("onnxscript", reason="torch's exporter needs it")
    model, X = case
    shapes = ({0: torch.export.Dim("rows")},)
    program = torch.onnx.export(model.to_torch(), (X[:8],), dynamic_shapes=shapes, verbose=False)
    torch.testing.assert_close(program(X)[0].to(X.device), scores(model, X))


def test_infinity_as_a_level(torch):
    X = pd.DataFrame({"a": pd.Categorical([1.0, np.inf, -np.inf, 2, None]), "b": list("uuuuv")})
    y = [1.0, 5, 9, 2, 3]
    module = adm.DecisionTreeRegressor().fit(X, y).to_torch()
    rows = module.encode(X)
    assert (
        module(rows).tolist() == torch.export.export(module, (rows,)).module()(rows).tolist() == y
    )


def test_an_unknown_integer_that_float64_rounds_to_a_level(torch):
    X = np.c_[[2**53, 2**60 + 1, -1, 2, 3]]
    model = adm.DecisionTreeRegressor(categorical_features=[0]).fit(X, [9.0, 7, 1, 1, 1])
    rows = torch.asarray([[2**53], [2**53 + 1], [2**60 + 1], [2**60], [-1]])
    for module in model.to_torch(), torch.export.export(model.to_torch(), (rows,)).module():
        assert module(rows).tolist() == [9, 1, 7, 1, 1]
