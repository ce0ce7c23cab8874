"""The browser app, in which users review events and draw labelled rectangles. Nothing here knows of dask."""
