"""A bad file gives a clear error: never a crash, a hang or another model."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import agnostic_dm as adm
from agnostic_dm._export.storage import digest

from .models import SAVED, answers

FILES = sorted((SAVED / "version-1").glob("*.safetensors"))
FOREST = SAVED / "version-1" / "RandomForestClassifier.safetensors"
NAMED = r"Cannot load '.*bad\.safetensors': "


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "bad.safetensors"


def parts(source):
    with safe_open(source, "numpy") as file:
        return load_file(source), file.metadata()


def forge(path, arrays, metadata):
    """With a checksum that matches."""
    save_file(arrays, path, metadata | {"sha256": digest(metadata["model"], arrays)})


@settings(max_examples=60)
@given(st.sampled_from(FILES), st.floats(0, 1, exclude_max=True))
def test_a_truncated_file(path, source, share):
    content = source.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match=NAMED + "it is cut short"):
        adm.load(path)


@pytest.mark.parametrize("source", FILES, ids=lambda path: path.stem)
def test_an_altered_byte(path, source):
    rng, original = np.random.default_rng(0), source.read_bytes()
    for _ in range(60):
        content = bytearray(original)
        at = rng.integers(len(content))
        content[at] ^= rng.integers(1, 256)
        if original[at : at + 1].isspace() and content[at : at + 1].isspace():
            continue  # The header's padding means nothing.
        path.write_bytes(content)
        with pytest.raises(ValueError, match=NAMED):
            adm.load(path)


@settings(max_examples=150)
@given(st.sampled_from(FILES), st.data())
def test_an_altered_array(path, source, data):
    arrays, metadata = parts(source)
    name = data.draw(st.sampled_from(sorted(n for n, a in arrays.items() if a.size and a.ndim)))
    old = arrays[name]
    altered = np.concatenate([old, old]), old[1:], old[None], np.zeros(old.shape, np.uint16)
    arrays[name] = data.draw(st.sampled_from(altered))
    save_file(arrays, path, metadata)
    with pytest.raises(ValueError, match=NAMED + "its checksum"):
        adm.load(path)
    if name.startswith("trees.") and name != "trees._levels":  # Fewer levels make a sound tree.
        forge(path, arrays, metadata)
        with pytest.raises(ValueError, match=NAMED):
            adm.load(path)


@pytest.mark.parametrize("name", ["children_left", "feature", "_starts", "_levels"])
def test_forged_indices_never_reach_a_kernel(path, name):
    arrays, metadata = parts(FOREST)
    values = arrays[f"trees.{name}"]
    assert len(values)
    for at, right in enumerate(values.tolist()):
        wrong = {"feature": {-1, 5, 2**30}, "_levels": {-1, 2**50}}
        for value in wrong.get(name, {-5, -1, 0, 1, right + 1, right + 2, 2**30}) - {right}:
            values[at] = value
            forge(path, arrays, metadata)
            with pytest.raises(ValueError, match=NAMED + "its .* do not fit"):
                adm.load(path)
        values[at] = right
    forge(path, arrays, metadata)
    np.testing.assert_array_equal(answers(adm.load(path)), answers(adm.load(FOREST)))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda m: m.update({"class": "Popen"}), "no 'Popen'"),
        (lambda m: m["state"].update(predict=1), "'predict' does not belong"),
        (lambda m: m["state"].pop("_trees"), "lacks '_trees'"),
        (lambda m: m["state"].update(_schema={"os.system": {}}), "no part of a model"),
        (lambda m: m["state"].update(n_features_in_=1), "columns do not fit"),
        (lambda m: m["state"].update(n_classes_=9), "classes do not fit"),
        (lambda m: m["state"].update(_n_rows=9), "weights do not fit"),
        (lambda m: m["state"]["_trees"]["Trees"].update(_depths={"tuple": [10**12] * 3}), "depths"),
        (lambda m: m["parameters"].update(colour=1), "colour"),
    ],
)
def test_a_forged_description(path, edit, cause):
    arrays, metadata = parts(FOREST)
    edit(description := json.loads(metadata["model"]))
    forge(path, arrays, metadata | {"model": json.dumps(description)})
    with pytest.raises(ValueError, match=NAMED + ".*" + cause):
        adm.load(path)


def test_foreign_newer_and_absent_files(path):
    path.write_bytes(pickle.dumps(adm.LinearRegression()))
    with pytest.raises(ValueError, match=NAMED + ".*not a safetensors file"):
        adm.load(path)
    save_file({"weight": np.ones(3)}, path)
    with pytest.raises(ValueError, match=NAMED + "it holds no agnostic_dm model"):
        adm.load(path)
    arrays, metadata = parts(FOREST)
    forge(path, arrays, metadata | {"version": "99"})
    with pytest.raises(ValueError, match=NAMED + ".*version 99.*Upgrade"):
        adm.load(path)
    with pytest.raises(FileNotFoundError, match="absent"):
        adm.load(path.with_name("absent"))
    with pytest.raises(OSError, match=path.parent.name):
        adm.load(path.parent)
