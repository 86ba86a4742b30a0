"""The layers, lazy imports and settings."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import agnostic_dm as adm
from agnostic_dm import _engines
from agnostic_dm._arrays import HOST
from agnostic_dm._config import get_config
from agnostic_dm._threads import thread_count

from . import backends

PACKAGE = Path(adm.__file__).parent
HEAVY = {"torch", "cupy", "cupyx", "numba", "triton"}
ON_FIRST_USE = HEAVY | {"dask", "distributed", "matplotlib"}
# A module may import from its own layer and from those before it.
LAYERS = [
    {"_parameters", "_config", "_threads"},
    {"_arrays"},
    {"_engines"},
    None,  # every other private module
    {"linear"},
    {"neighbors", "tree"},
    {"forest"},
    {"plot", "_files"},
    {"__init__"},
]


@pytest.fixture
def on_numpy_only(backend):
    if backend.name != "numpy":
        pytest.skip("does not depend on the back end")


def imports():
    """(the importing top-level part of the package, the imported name in parts)"""
    for path in PACKAGE.rglob("*.py"):
        parts = ("agnostic_dm", *path.relative_to(PACKAGE).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((parts[1], alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = [*parts[: -node.level], *(node.module.split(".") if node.module else [])]
                yield from ((parts[1], [*base, alias.name]) for alias in node.names)


def layer(part):
    return next((i for i, names in enumerate(LAYERS) if part in (names or ())), LAYERS.index(None))


def run_python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_imports_point_downward():
    inner = {(part, name[1]) for part, name in imports() if name[0] == "agnostic_dm"}
    assert ("forest", "tree") in inner
    assert not [(part, other) for part, other in inner if layer(other) > layer(part)]


def test_few_parts_name_a_heavy_library():
    naming = {part for part, name in imports() if name[0] in HEAVY}
    assert naming == {"_engines", "_arrays", "_torch_export"}


def test_small_fits_import_no_heavy_library(on_numpy_only):
    code = f"""
import sys, agnostic_dm as adm
from sklearn.datasets import load_iris
X, y = load_iris(return_X_y=True)
for model in adm.RandomForestClassifier(), adm.KNeighborsClassifier(), adm.LinearRegression():
    model.fit(X, y).score(X, y)
print(sorted({ON_FIRST_USE} & set(sys.modules)))
"""
    assert run_python("-c", code).strip() == "[]"


def test_many_small_calls_bring_in_the_kernels(monkeypatch):
    monkeypatch.delitem(sys.modules, "agnostic_dm._engines.numba.linear", raising=False)
    monkeypatch.setattr(_engines, "_small_calls", Counter())
    names = [_engines.choose_engine("linear", HOST, small=True).name for _ in range(102)]
    assert names == ["portable"] * 100 + ["numba"] * 2


def test_kernels_work_without_a_folder_to_cache_them_in(monkeypatch):
    from numba.core.caching import CacheImpl

    from agnostic_dm._engines.numba.compiler import kernel

    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert kernel(lambda x: x + 1)(1) == 2


def test_settings_nest_and_are_restored():
    before = get_config()
    with adm.config_context(engine="portable", n_threads=3), adm.config_context(memory_limit=9):
        assert get_config() == ("portable", 3, 9)
        assert (thread_count(), thread_count(5)) == (3, 5)
    assert get_config() == before


def test_threads_honour_omp_num_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count() == 1


@pytest.mark.parametrize("setting", [{"engine": "gpu"}, {"n_threads": 0}, {"memory_limit": "1GB"}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))), adm.config_context(**setting):
        pass


def test_kernels_refuse_device_memory():
    X = backends.load("strict").asarray(np.eye(2))
    with adm.config_context(engine="numba"), pytest.raises(ValueError, match="CPU tensors"):
        adm.DecisionTreeClassifier().fit(X, [0, 1])
