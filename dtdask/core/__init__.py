"""Plumbing: errors, limits, URLs, files, tasks and clusters. Nothing here knows of video."""
