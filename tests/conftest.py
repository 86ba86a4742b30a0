import os
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import agnostic_dm as adm

from . import backends

# Left out of the plain run, which must stay quick while it also compiles the kernels.
LONG = (
    *("boosting/test_same_everywhere", "files/test_past", "forest/test_resources", "on_dask/"),
    *("neighbors/test_growth", "neighbors/test_index", "neighbors/test_screening", "pruning/"),
    *("tables/test_real_tables", "test_first_call", "test_manual", "test_package"),
    *("test_resources", "test_scikit_learn", "tree/test_invariance", "tree/test_same_everywhere"),
    *("forest/test_explaining", "reading/test_sql", "test_sparse"),
)

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--backend", choices=backends.NAMES, default="numpy", help="array library")
    parser.addoption("--require-data", action="store_true", help="fail without the reference data")
    parser.addoption("--long", action="store_true", help="run the longest files too")


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in reports)
    if reasons:
        terminalreporter.section("why tests were skipped")
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count:5} {reason}")


def pytest_configure(config):
    name = config.getoption("backend")
    if name in ("torch", "cupy-stand-in"):
        os.environ["TRITON_INTERPRET"] = "1"  # before anything imports Triton, as torch may
    try:
        backends.load(name)
    except Exception as error:
        raise pytest.UsageError(f"the back end {name!r} is not available: {error}") from error


def _turn(item):
    """One process compiles the trees' kernels for the docstrings, while the others need none."""
    name = item.nodeid.removeprefix("tests/")
    return not name.startswith("test_docstrings"), not name.startswith(("linear/", "neighbors/"))


def pytest_collection_modifyitems(config, items):
    items.sort(key=_turn)
    if not config.getoption("long") and config.args_source != pytest.Config.ArgsSource.ARGS:
        for item in items:
            if item.nodeid.removeprefix("tests/").startswith(LONG):
                item.add_marker(pytest.mark.skip("is in a long file: pass --long, or its path"))
    if config.getoption("backend") != "numpy":
        for item in items:
            if "backend" not in item.fixturenames:
                item.add_marker(pytest.mark.skip("does not depend on the back end"))


def pytest_generate_tests(metafunc):
    if "engine" in metafunc.fixturenames:
        engines = backends.ENGINES[metafunc.config.getoption("backend")]
        metafunc.parametrize("engine", engines, indirect=True)


@pytest.fixture(scope="session", autouse=True)
def _kernels_loaded():
    """On host memory "auto" then always takes the kernels, whichever tests ran before."""
    for family in "linear", "neighbors", "trees":
        import_module(f"agnostic_dm._engines.numba.{family}")


@pytest.fixture(scope="session")
def backend(request):
    return backends.load(request.config.getoption("backend"))


@pytest.fixture
def engine(request):
    """Runs the test once on each engine that the back end has."""
    if request.param == "triton":
        pytest.importorskip("triton")
    with adm.config_context(engine=request.param):
        yield request.param


@pytest.fixture(scope="session")
def no_float64():
    """A device without float64, like Apple's MPS."""
    return backends.load("strict-no-float64")


@pytest.fixture(scope="session")
def torch(backend):
    """For tests of what only torch has."""
    if not backend.name.startswith("torch"):
        pytest.skip("needs --backend torch or torch-cuda")
    import torch

    return torch


@pytest.fixture(scope="session")
def jax(backend):
    """For tests of what only JAX has."""
    if backend.name != "jax":
        pytest.skip("needs --backend jax")
    import jax

    return jax


@pytest.fixture
def internal(backend):
    """For tests that hand arrays to a function that is not public."""
    if backend.name == "jax":
        pytest.skip("public calls swap JAX arrays for views, so they never get this far")


@pytest.fixture(scope="session")
def data_dir(request):
    default = request.config.rootpath.parent / "shared" / "data"
    folder = Path(os.environ.get("AGNOSTIC_DM_DATA", default))
    if not folder.is_dir():
        stop = pytest.fail if request.config.getoption("require_data") else pytest.skip
        stop(f"no reference data in {folder}; set AGNOSTIC_DM_DATA")
    return folder
