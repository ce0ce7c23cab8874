"""Pages, plots and overlay video."""
