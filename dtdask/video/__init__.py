"""Corpora, manifests, readers and lazy arrays. Nothing here knows of features."""
