"""Feature stores, model files and folders of results. Nothing here knows of video."""
