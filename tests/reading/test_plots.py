"""Pictures show the model's figures, and their text neither overlaps nor turns into mathematics."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import agnostic_dm as adm

from ..tree.helpers import classes_of, one_decimal_table
from .tables import awkward_table


@pytest.fixture
def ax():
    figure = Figure((8, 6))
    FigureCanvasAgg(figure)
    return figure.subplots()


@pytest.mark.parametrize("depth", [2, 4])
def test_nothing_overlaps_in_a_tree_with_long_names(backend, ax, depth):
    X, y = one_decimal_table(0, 600)
    model = adm.DecisionTreeClassifier(max_depth=depth).fit(backend.asarray(X), classes_of(y, 3))
    names = [f"median household income $\\nonsense$ in district number {i}" for i in range(5)]
    assert adm.plot.tree(model, ax=ax, feature_names=names) is ax
    ax.figure.canvas.draw()
    boxes = [patch.get_window_extent() for patch in ax.patches]
    assert len(boxes) == model.tree_.node_count
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    for text in ax.texts:
        corners = text.get_window_extent().get_points()
        assert any(all(box.contains(*corner) for corner in corners) for box in boxes)


def test_a_tree_too_large_to_read_is_refused(ax):
    model = adm.DecisionTreeRegressor().fit(*one_decimal_table(0, 600))
    with pytest.raises(ValueError, match="Pass max_depth"):
        adm.plot.tree(model, ax=ax, max_depth=50)
    assert len(adm.plot.tree(model, ax=ax, max_depth=1).patches) == 3


def test_curves_and_bars_show_the_models_figures(backend, ax):
    model = adm.DecisionTreeRegressor(max_depth=3).fit(*map(backend.asarray, one_decimal_table(0)))
    sequence = model.subtree_sequence(*map(backend.asarray, one_decimal_table(1)))
    validation = adm.plot.subtree_sequence(sequence, ax=ax).lines[1].get_ydata()
    np.testing.assert_array_equal(validation, backend.numpy(sequence.validation))
    bars = adm.plot.importances(model, ax=ax, top=2).patches
    largest = np.sort(backend.numpy(model.feature_importances_))[::-1]
    np.testing.assert_allclose([bar.get_width() for bar in bars], largest[:2])


@pytest.mark.parametrize("kind", [adm.DecisionTreeRegressor, adm.LinearRegression])
def test_the_surface_holds_other_inputs_at_their_median(backend, ax, kind):
    X, y = one_decimal_table(0, 201, 3)
    rows = backend.asarray(X)
    model = kind().fit(rows, y)
    mesh = adm.plot.decision_surface(model, rows, y, ax=ax, features=(2, 0), resolution=5)
    corners = np.asarray(mesh.collections[0].get_coordinates())
    across, up = ((corners[1:, 1:] + corners[:-1, :-1]) / 2).reshape(-1, 2).T
    grid = np.column_stack([up, np.full(25, np.median(X[:, 1])), across])
    expected = backend.numpy(model.predict(backend.asarray(grid)))
    np.testing.assert_allclose(mesh.collections[0].get_array().ravel(), expected, atol=1e-12)


def test_the_surface_names_levels_dates_and_classes(ax):
    X, y = awkward_table(0)
    model = adm.RandomForestClassifier(3, max_depth=3, random_state=0).fit(X, y)
    names = ["_first", "$\\nonsense$", "third"]
    adm.plot.decision_surface(model, X, y, ax=ax, features=("day", "and"), class_names=names)
    ax.figure.canvas.draw()
    assert "$5$" in [label.get_text() for label in ax.get_yticklabels()]
    assert ax.get_xticklabels()[0].get_text().startswith("2024-02-2")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names
