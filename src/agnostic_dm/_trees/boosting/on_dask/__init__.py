"""Boosting on Dask arrays, to the model of one machine."""
