"""What `ci/gpu` concludes from its results, and what it keeps when a process fails."""

from importlib import import_module

import numpy as np
import pytest


@pytest.fixture
def cases(backend):
    if backend.name != "torch":
        pytest.skip("needs --backend torch")
    return import_module("benchmarks.gpu.cases")


@pytest.fixture
def report(cases, tmp_path):
    """Triton is right in both jobs. It is faster in prediction, and slower in the search."""
    report = import_module("benchmarks.gpu.report").Report(tmp_path / "report.md", "A GPU.", False)
    for job, kernel, seconds in ("predict", "_descend", 1.0), ("neighbors", "_select", 3.0):
        add(cases, report, job, "triton", seconds=seconds, kernels=[kernel])
        add(cases, report, job, "portable", seconds=2.0)
    return report


def add(cases, report, job, engine, answer=(1, 2), **figures):
    case = cases.Case(job, "torch", engine, True)
    report.add(cases.Result(case, answer=np.array(answer), **figures))


def conclusion(report):
    report.write()
    return report.path.read_text().splitlines()[-1].split(": ")[-1]


def test_a_kernel_must_be_faster_in_every_job(cases, report):
    assert conclusion(report) == "`_descend`."
    add(cases, report, "predict-one", "triton", seconds=3.0, kernels=["_descend"])
    add(cases, report, "predict-one", "portable", seconds=2.0)
    assert conclusion(report) == "none."
    assert report.has_passed


def test_the_hosts_answer_decides_what_is_right(cases, report):
    add(cases, report, "predict", "numba", answer=(1, 3))
    assert conclusion(report) == "none."
    assert "WRONG: 50.00% of the values agree" in report.path.read_text()
    assert not report.has_passed


@pytest.mark.parametrize(("file", "taken"), [("trees", "none."), ("linear", "`_descend`.")])
def test_a_failed_test_rules_out_its_familys_kernels(report, file, taken):
    failures = [f"tests/triton/test_{file}.py::test_it"]
    report.suites = [import_module("benchmarks.gpu.suite").SuiteResult("cupy", failures=failures)]
    assert conclusion(report) == taken
    assert not report.has_passed


def test_a_case_that_fails_or_is_late_costs_only_itself(cases, tmp_path):
    def run(engine, seconds):
        case = cases.Case("lstsq-tall", "numpy", engine, False)
        return cases.run_case(case, seconds, tmp_path / "log.txt", is_rehearsal=False)

    assert run("no such engine", 600).failure.startswith("ValueError")
    assert "Traceback" in (tmp_path / "log.txt").read_text()
    assert run("portable", 1e-9).is_late
    assert run("portable", 600).agreement == 1
