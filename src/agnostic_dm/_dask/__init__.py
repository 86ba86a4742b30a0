"""What the families share on Dask arrays. Dask itself is imported when one is passed."""
