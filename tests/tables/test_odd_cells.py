"""An error about a column shows the cell at fault."""

import numpy as np
import pandas as pd
import pytest

import agnostic_dm as adm

CELLS = ["18.53", "2,163.5"]
NUMBERS = pd.DataFrame({"x": [1.0, 2.0]})


@pytest.mark.parametrize(
    "call",
    [
        lambda: adm.Ridge().fit(NUMBERS, [0, 1]).predict(pd.DataFrame({"x": CELLS})),
        lambda: adm.Ridge().fit(NUMBERS, [0, 1]).predict(np.array(CELLS)[:, None]),
        lambda: adm.Ridge().fit(NUMBERS, CELLS),
        lambda: adm.Ridge().fit(NUMBERS, pd.Series(CELLS)),
        lambda: adm.Ridge().fit(pd.DataFrame({"x": [1.0, "2", *CELLS]}), [0, 1, 2, 3]),
        lambda: adm.lstsq(pd.DataFrame({"w": ["1", "2"], "x": CELLS}), [0, 1]),
        lambda: (
            adm.DecisionTreeRegressor(categorical_features=["x"])
            .fit(NUMBERS, [0, 1])
            .predict(pd.DataFrame({"x": CELLS}))
        ),
    ],
)
def test_a_number_that_does_not_convert(call):
    with pytest.raises(ValueError, match=r"'2,163\.5'"):
        call()


def test_a_warning_a_date_and_a_label():
    with pytest.warns(UserWarning, match=r"'2,163\.5'"):
        adm.DecisionTreeRegressor().fit(pd.DataFrame({"x": CELLS}), [0, 1])
    dated = adm.DecisionTreeRegressor().fit(pd.DataFrame({"x": pd.to_datetime([0, 1])}), [0, 1])
    with pytest.raises(ValueError, match="'soon'"):
        dated.predict(pd.DataFrame({"x": ["2020-01-01", "soon"]}))
    with pytest.raises(ValueError, match=r"not 2\.5"):
        adm.DecisionTreeClassifier().fit(NUMBERS, [1.0, 2.5])
