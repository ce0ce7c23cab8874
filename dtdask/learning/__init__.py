"""Scatter statistics and estimators, on NumPy or dask arrays. Nothing here knows of video or files."""
