"""The code of the README, the manual and the examples runs as it is printed."""

import importlib.util
import re
import runpy
from itertools import takewhile
from pathlib import Path

import pytest
from matplotlib import pyplot

import agnostic_dm as adm

from .serving.runtimes import NO_RUNTIME

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
NEEDS_TORCH = re.compile(r"^(import|from) torch\b|\.cuda\(\)", re.MULTILINE)
OUTPUT = re.compile(r"```\n\nIt prints:\n\n```text\n(.*?)^```$", re.DOTALL | re.MULTILINE)
TOKEN = re.compile(r"(-?\d+\.?\d*(?:e[-+]\d+)?)|([A-Za-z]+)")


def words_and_numbers(text, read_number=float):
    return [word or read_number(number) for number, word in TOKEN.findall(text)]


def roughly(number):
    return pytest.approx(float(number), rel=1e-3, abs=1e-6)


def blocks_of(page):
    """Each is padded, so that a traceback shows the page's own lines."""
    text = page.read_text(encoding="utf-8")
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in BLOCK.finditer(text)]


def skip_without_runtime(code):
    if "import onnxruntime" in code:
        pytest.importorskip("onnxruntime", reason=NO_RUNTIME)


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if blocks_of(page)]


@pytest.fixture(autouse=True)
def in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page_runs(backend, page, capsys):
    blocks, namespace = blocks_of(page), {"__name__": "__main__"}
    if backend.name == "numpy":
        blocks = list(takewhile(lambda code: not NEEDS_TORCH.search(code), blocks))
    elif backend.name != "torch" or not any(map(NEEDS_TORCH.search, blocks)):
        blocks = []
    if not blocks:
        pytest.skip("runs with the library that it needs")
    for code in blocks:
        skip_without_runtime(code)
        if ".cuda()" in code:  # Written for the reader's own tensors, on a GPU.
            code = code.replace(".cuda()", "").replace('engine="triton"', 'engine="portable"')
            tensors = {"X": backend.asarray([[0.0], [1.0]]), "y": backend.asarray([0, 1])}
            namespace = {"adm": adm} | tensors | namespace
        exec(compile(code, page, "exec"), namespace)
        printed = capsys.readouterr().out
        after = "".join(page.read_text(encoding="utf-8").splitlines(True)[code.count("\n") :])
        if shown := OUTPUT.match(after):
            assert words_and_numbers(printed) == words_and_numbers(shown[1], roughly)


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.name)
def test_example_runs(backend, script, capsys, monkeypatch):
    code = script.read_text(encoding="utf-8")
    suits = {"numpy": not NEEDS_TORCH.search(code), "torch": "import torch" in code}
    if not suits.get(backend.name):
        pytest.skip("runs with the library that it needs")
    skip_without_runtime(code)
    if backend.name == "numpy":  # An example that can do without torch must.
        find = importlib.util.find_spec
        monkeypatch.setattr(
            importlib.util,
            "find_spec",
            lambda name, package=None: None if name == "torch" else find(name, package),
        )
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"^::: agnostic_dm\.(\S+)", text, re.MULTILINE))
    assert {name.split(".")[0] for name in listed} == set(adm.__all__)
    assert {f"plot.{name}" for name in adm.plot.__all__} <= listed


def test_the_reference_says_what_each_name_is_for():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    for name in re.findall(r"^::: agnostic_dm\.(\S+)", text, re.MULTILINE):
        assert f"\n`{name}`: " in text
