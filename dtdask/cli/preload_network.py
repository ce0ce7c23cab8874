"""Imported like `preload` when the workers will run the network, which takes seconds to import."""

from transformers import Dinov2Model  # noqa: F401
