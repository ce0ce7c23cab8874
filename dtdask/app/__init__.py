"""The page on which users draw labelled rectangles. Nothing here knows of dask."""
