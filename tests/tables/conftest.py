import pandas as pd
import pytest

from ..optional import pl


@pytest.fixture(autouse=True)
def _only_on_numpy(backend):
    if backend.name != "numpy":
        pytest.skip("frames are read into NumPy whatever the back end")


@pytest.fixture(params=[pd, pl], ids=["pandas", "polars"])
def library(request):
    return request.param
