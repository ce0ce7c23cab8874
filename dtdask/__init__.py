"""Recognise dynamic textures in video, on a laptop or a dask cluster."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Names are imported on first use, so that `dtdask --help` does not wait for scikit-learn.
_NAMES = {
    "errors": "ClipError DtdaskError InputError OutageError",
    "features.lbp": "lbp_codes lbp_histograms mean_image_histogram super_histogram",
    "features.lds": "fit_lds impulse_response martin_distance",
    "learning.dynamics": "ImpulseVote InvariantClassifier MartinNeighbors",
    "learning.fused": "FusedClassifier",
    "learning.neighbors": "ChiSquareNeighbors FrameToFrameNeighbors",
    "learning.projection": "PrincipalHistogramAnalysis",
    "learning.svm": "RbfSvm",
    "report.labelling": "label",
    "report.pages": "write_report",
    "video.corpus": "Corpus",
    "video.opening": "open_corpus open_video",
    "workflows.evaluate": "evaluate",
    "workflows.extract": "extract",
    "workflows.info": "info",
    "workflows.model": "Model load_model",
    "workflows.predict": "predict",
    "workflows.search": "search",
    "workflows.synthesize": "synthesize",
    "workflows.train": "train",
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'dtdask' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dtdask.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
