"""Fitted scikit-learn objects as bytes, in skops' format. It holds no pickle, and builds only trusted types."""

import re
from typing import Any

from dtdask.core.errors import InputError
from dtdask.core.provenance import listed

# Classes that scikit-learn's estimators make as they are fitted. They import and evaluate nothing. skops leaves them
# to the user's judgement, since a forged tree can crash the process.
_FITTED_PARTS = re.compile(
    r"sklearn\.(calibration|ensemble\._hist_gradient_boosting\.predictor|gaussian_process\.(_gpc|kernels)"
    r"|metrics\.(_dist_metrics|_scorer)|model_selection\._split|neighbors\._(ball|kd)_tree"
    r"|neural_network\._stochastic_optimizers|tree\._tree|utils\._bunch)\._?[A-Z]\w+"
    r"|sklearn\.metrics\._(classification|ranking)\.\w+_(score|loss)"
)


def pack(value: Any, name: str) -> bytes:
    import skops.io

    try:
        return skops.io.dumps(value)
    except Exception as error:
        raise InputError(f"{name} cannot be saved without pickle: {error}") from None


def unpack(packed: bytes, unfitted: Any, name: str) -> Any:
    """`unfitted` is the user's own definition of the value, if they gave one. It vouches for the types that it uses."""
    import skops.io

    unknown = found = skops.io.get_untrusted_types(data=packed)
    if found and unfitted is not None:
        vouched_for = skops.io.get_untrusted_types(data=pack(unfitted, name))
        unknown = [kind for kind in found if kind not in vouched_for and not _FITTED_PARTS.fullmatch(kind)]
    if unknown:
        raise InputError(
            f"{name} holds {listed(unknown)}. dtdask builds such a thing from a file only if you have defined the "
            "method, in Python or with --plugin, and your definition uses it"
        )
    return skops.io.loads(packed, trusted=found)
