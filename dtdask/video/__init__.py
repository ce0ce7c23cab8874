"""Readers, pictures, lazy arrays and the writer. Nothing here knows of features."""
