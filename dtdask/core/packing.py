"""Fitted scikit-learn objects as bytes, in skops' format. It holds no pickle, and builds only trusted types."""

import io
import json
import re
import zipfile
from typing import Any

from dtdask.core.errors import InputError
from dtdask.core.provenance import listed
from dtdask.core.user_code import is_own_module

# Classes that estimators make as they are fitted. They import and evaluate nothing. skops leaves them
# to the user's judgement, since a forged tree can crash the process.
_FITTED_PARTS = re.compile(
    r"sklearn\.(calibration|ensemble\._hist_gradient_boosting\.predictor|gaussian_process\.(_gpc|kernels)"
    r"|metrics\.(_dist_metrics|_scorer)|model_selection\._split|neighbors\._(ball|kd)_tree"
    r"|neural_network\._stochastic_optimizers|tree\._tree|utils\._bunch)\._?[A-Z]\w+"
    r"|sklearn\.metrics\._(classification|ranking)\.\w+_(score|loss)"
    r"|dtdask\.learning\.\w+\.[A-Z]\w+"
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
        found = skops.io.get_untrusted_types(data=(packed := _with_present_modules(packed, found, vouched_for)))
        unknown = [kind for kind in found if kind not in vouched_for and not _FITTED_PARTS.fullmatch(kind)]
    if unknown:
        raise InputError(
            f"{name} holds {listed(unknown)}. dtdask builds such a thing from a file only if you have defined the "
            "method, in Python or with --plugin, and your definition uses it"
        )
    try:
        return skops.io.loads(packed, trusted=found)
    except Exception as error:
        raise InputError(f"{name} holds something that cannot be saved and built again ({error})") from None


def _with_present_modules(packed: bytes, found: list[str], vouched_for: list[str]) -> bytes:
    """A user's class may have moved since it was saved, as from a notebook to a plugin."""
    own = (kind.rpartition(".") for kind in vouched_for)
    modules = {name: module for module, _, name in own if is_own_module(module)}
    moved = {kind for kind in found if kind not in vouched_for and kind.rpartition(".")[2] in modules}
    if not moved:
        return packed

    def rename(node: dict[str, Any]) -> dict[str, Any]:
        is_moved = f"{node.get('__module__')}.{node.get('__class__')}" in moved
        return node | {"__module__": modules[node["__class__"]]} if is_moved else node

    with zipfile.ZipFile(io.BytesIO(packed)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for member in old.namelist():
            content = old.read(member)
            new.writestr(
                member, json.dumps(json.loads(content, object_hook=rename)) if member == "schema.json" else content
            )
    return file.getvalue()
