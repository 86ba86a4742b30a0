"""A stored number obeys the limits that `fit` does, and `save` writes nothing that breaks them."""

import copy
import io
import math
import warnings
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import agnostic_dm as adm
from agnostic_dm._export import storage

from .models import SAVED
from .past import ARRAY, CODES, Y

NAN, INF = math.nan, math.inf


def forged(name, key, value):
    """Set a field of a stored record, or an array's last item, and recompute the checksum."""
    path = SAVED / "version-3" / "past" / f"{name}.safetensors"
    contents = storage.unpack(storage.read_file(path))
    *way, last = [int(part) if part.isdigit() else part for part in key.split(".")]
    group = reduce(getitem, way, contents.record | {"parameters": contents.parameters})
    group = group if way else contents.record
    if isinstance(group[last], np.ndarray):
        group[last].reshape(-1)[-1] = value
    else:
        group[last] = value
    storage.write_file(storage.pack(contents), file := io.BytesIO())
    return io.BytesIO(file.getvalue())


FORGERIES = {
    "search-sparse": {"rows.indptr": [0, -1, 10**6], "rows.indices": [-1, 2], "rows.data": [NAN]},
    "search-array": {"rows": [-1.0, INF], "indexing.leaf_size": [0], "p": [0.0, NAN]},
    "vote-frame": {"weights": [-1, NAN, 0, 2], "searched": [0], "gower.ranges": [0, NAN]},
    "vote-array": {"classes": [0], "targets": [-1, 9], "parameters.n_neighbors": [0]},
    "average-whitened": {"embedding.factors": [NAN], "embedding.kind": ["x"], "targets": [INF]},
    "average-cv-array": {"curve.best_n_neighbors": [0, 99], "curve": [None], "targets": [NAN]},
    "tree-numbers-frame": {"cv_path.best_n_leaves": [0], "cv_path.ccp_alphas": [-1]},
    "forest-classes-frame": {
        "combination.scale": [0, NAN, 2],
        "combination.link": ["log"],
        "seed": [-1],
        "n_rows": [0, 47],
        "max_features": [0, 6],
        "sampling.n_draws": [0, 2**40],
        "sampling.n_shards": [0],
        "sampling.weights": [-1, NAN],
        "trees.value": [NAN, 7],
        "trees.impurity": [NAN, -1],
        "trees.n_node_samples": [-1],
        "trees.weighted_n_node_samples": [-1, NAN],
        "schema.columns.1.categories": [[], ["a", "a", "b"], ["a", 1, "b"]],
        "schema.columns.3.unit": ["years"],
        "schema.columns.0.name": ["age"],
    },
    "boosting-numbers-array": {"combination.offset": [[NAN]], "trees.value": [INF]},
    "ridge-cv-frame": {
        "penalty.alphas": [[-1.0], []],
        "plane.slopes": [NAN],
        "parts": [[]],
        "parts.0.targets": [[3]],
        "parts.0.n_rows": [-1],
        "parts.0.fit.rank": [-1, 99],
        "parts.0.fit.squares": [-1],
        "parts.0.fit.units.roots": [0],
        "coded_categories.1": [[0, 9]],
    },
}


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forged_number_is_refused(name):
    adm.load(forged(name, "engine", "portable"))
    for key, values in FORGERIES[name].items():
        for value in values:
            file = forged(name, key, value)
            with pytest.raises(ValueError, match="Cannot load"):
                pytest.fail(f"{key} = {value} gave {adm.load(file)}")


def refuses(call):
    try:
        with warnings.catch_warnings(action="ignore"):
            call()
    except Exception:
        return True
    return False


@pytest.mark.parametrize("name", [name for name in adm.__all__ if name[0].isupper()])
@pytest.mark.long
def test_a_file_holds_the_numeric_parameters_that_fit_takes(name):
    """Those that choose among texts, or need the data, are checked where they are used."""
    model = getattr(adm, name)()
    small = {"n_estimators": 1, "max_iter": 1, "max_depth": 1, "early_stopping": True}
    model.set_params(**{k: v for k, v in small.items() if k in model.get_params()})
    data = ARRAY, CODES if is_classifier(model) else Y
    model.fit(*data)
    differences = []
    for key, default in model.get_params().items():
        is_numeric = isinstance(default, int | float) or key.startswith(("max_", "n_", "random"))
        for value in (-1, 0, 0.5, 1, 2, NAN, INF) if is_numeric else ():
            changed = copy.copy(model).set_params(**{key: value})
            is_saved = not refuses(lambda m=changed: adm.save(m, io.BytesIO()))
            is_fitted = not refuses(lambda m=changed: clone(m).fit(*data))
            # A value from 0.5 to 2 may be refused for the sake of another parameter.
            if is_saved != is_fitted and (is_fitted or not 0 < value <= 2):
                differences.append((key, value, is_fitted))
    assert not differences


def test_a_refused_save_leaves_the_good_file(tmp_path):
    model = adm.KNeighborsRegressor().fit(ARRAY, Y)
    adm.save(model, tmp_path / "model")
    with pytest.raises(ValueError, match=r"Cannot save.*n_neighbors=0.*set_params"):
        adm.save(model.set_params(n_neighbors=0), tmp_path / "model")
    assert adm.load(tmp_path / "model").n_neighbors == 5
