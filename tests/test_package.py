"""The layers, lazy imports and settings."""

import ast
import shutil
import subprocess
import sys
from collections import Counter
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import numpy as np
import pytest
from packaging.version import Version

import agnostic_dm as adm
from agnostic_dm._model.report import Report
from agnostic_dm._runtime.config import get_config
from agnostic_dm._runtime.threads import thread_count

from . import backends

PACKAGE = Path(adm.__file__).parent
HEAVY = {"torch", "cupy", "cupyx", "numba", "triton", "jax", "dpnp", "dpctl"}
ON_FIRST_USE = HEAVY | {"dask", "distributed", "matplotlib"}
# A module may import from its own layer and from those before it.
LAYERS = [
    {"_runtime"},
    {"_arrays"},
    {"_engines", "_data"},
    {"_model", "metrics"},
    {"_linear"},
    {"_neighbors", "_trees"},
    {"_export", "results"},
    {"_estimators"},
    {"plot"},
    {"__init__"},
    {"__main__"},
]


@pytest.fixture
def on_numpy_only(backend):
    if backend.name != "numpy":
        pytest.skip("does not depend on the back end")


@cache
def imports():
    return list(find_imports())


def find_imports():
    """(the importing module in parts, below the package; the imported name in parts)"""
    for path in PACKAGE.rglob("*.py"):
        parts = ("agnostic_dm", *path.relative_to(PACKAGE).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((parts[1:], alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = [*parts[: -node.level], *(node.module.split(".") if node.module else [])]
                yield from ((parts[1:], [*base, alias.name]) for alias in node.names)


def folder_of(parts):
    """The deepest folder on the way. A module at the top counts as a folder of its own."""
    n_folders = sum(PACKAGE.joinpath(*parts[: n + 1]).is_dir() for n in range(len(parts)))
    return "/".join(parts[: max(1, n_folders)])


def layer(part):
    return next(i for i, names in enumerate(LAYERS) if part in names)


def run_python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_imports_point_downward():
    inner = {(module[0], name[1]) for module, name in imports() if name[0] == "agnostic_dm"}
    assert ("_neighbors", "_linear") in inner
    assert not [(part, other) for part, other in inner if layer(other) > layer(part)]


def test_no_folders_import_in_a_circle():
    needs = {}
    for module, name in imports():
        if name[0] == "agnostic_dm" and folder_of(module) != folder_of(name[1:]):
            needs.setdefault(folder_of(module), set()).add(folder_of(name[1:]))
    TopologicalSorter(needs).prepare()
    needs["_trees/fitted"].add("_trees/pruning")
    with pytest.raises(CycleError):
        TopologicalSorter(needs).prepare()


def test_no_folder_is_crowded():
    sizes = Counter(path.parent for path in PACKAGE.rglob("*.py"))
    assert not [folder for folder, size in sizes.items() if size > 14]


def test_the_version_is_newer_than_the_first_release():
    assert Version(adm.__version__) > Version("0.1.0")


def test_every_report_is_in_results():
    def descendants(kind):
        return {found for sub in kind.__subclasses__() for found in (sub, *descendants(sub))}

    bases = "BatchResult", "CoefficientTable"
    reports = {kind.__name__ for kind in descendants(Report) if kind.__name__ not in bases}
    reports = {name for name in reports if name[0] != "_"}
    assert set(adm.results.__all__) == reports | {"ClosestRows", "NearestRows", "Trees"}
    for name in set(adm.results.__all__) - {"NearestRows"}:  # That is a named pair.
        assert getattr(adm.results, name).__dataclass_params__.frozen


@pytest.mark.long
def test_an_edit_to_an_inlined_rule_reaches_the_cached_kernel(on_numpy_only, tmp_path, monkeypatch):
    shutil.copytree(PACKAGE, tmp_path / "agnostic_dm", ignore=shutil.ignore_patterns("__pycache__"))
    engine = tmp_path / "agnostic_dm" / "_engines" / "numba"
    (engine / "outer.py").write_text(
        "from .compiler import kernel\nfrom .inner import rule\n"
        "@kernel\ndef run():\n    return rule()\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    code = (
        "from agnostic_dm._engines.numba.outer import run; print(run(), len(run.stats.cache_hits))"
    )

    def answer_with(value):
        source = f"from .compiler import inlined\n@inlined\ndef rule():\n    return {value}\n"
        (engine / "inner.py").write_text(source)
        return run_python("-c", code).split()

    assert [answer_with(value) for value in (1, 1, 22)] == [["1", "0"], ["1", "1"], ["22", "0"]]


def test_few_parts_name_a_heavy_library():
    naming = {module[0] for module, name in imports() if name[0] in HEAVY}
    assert naming == {"_engines", "_arrays", "_export"}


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


def test_no_cached_property_holds_a_lock_that_a_fork_could_catch():
    assert not [module for module, name in imports() if name == ["functools", "cached_property"]]
