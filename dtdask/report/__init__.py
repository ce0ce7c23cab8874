"""Pages, plots and overlay video. Nothing here knows of dask."""
