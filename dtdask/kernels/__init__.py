"""LBP, LDS and distances: arrays in, arrays out. Nothing here knows of dask, xarray or files."""
