import pytest


@pytest.fixture(scope="module", autouse=True)
def block_library(backend):
    if backend.name not in ("numpy", "cupy", "cupy-stand-in"):
        pytest.skip("Dask's blocks are NumPy or CuPy arrays")
    pytest.importorskip("distributed")


@pytest.fixture
def blocked(backend):
    """Makes a Dask array whose blocks are on the back end."""
    import dask.array as da

    def make(values, chunks):
        on_backend = backend.asarray(values) if values.dtype.kind in "biuf" else values
        return da.from_array(on_backend, chunks=chunks, name=False)

    return make
