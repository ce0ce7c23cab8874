"""Recognise dynamic textures in video, on a laptop or a dask cluster."""

import lazy_loader

__version__ = "0.1.0"

# The public names are in `__init__.pyi`. They load on first use, so that `dtdask --help` does not wait for them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
