"""Telling a user's own code from installed libraries."""

import os
import site
import sys
import sysconfig
import traceback
import types
from functools import cache
from importlib import metadata

ENTRY_POINTS = "dtdask.methods"


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return tuple(os.path.join(folder, "") for folder in [*folders, os.path.dirname(os.path.dirname(__file__))])


@cache
def _plugin_packages() -> set[str]:
    return {entry.module.partition(".")[0] for entry in metadata.entry_points(group=ENTRY_POINTS)}


def is_own_module(name: str | None) -> bool:
    """Whether it is a script, a notebook, a file beside them, or a package that offers methods."""
    if name == "__main__" or name not in sys.modules:
        return True
    file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
    is_plugin = name.partition(".")[0] in _plugin_packages()
    return file.endswith(".py") and (is_plugin or not file.startswith(_library_folders()))


def explained(error: BaseException) -> str:
    """Such as `KeyError: 3 (my.py, line 12)`."""
    frames = traceback.walk_tb(error.__traceback__)
    own = [(frame, line) for frame, line in frames if is_own_module(frame.f_globals.get("__name__"))]
    place = f" ({_file_of(own[-1][0])}, line {own[-1][1]})" if own else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())}{place}"


def _file_of(frame: types.FrameType) -> str:
    """Code that was sent to a worker has lost its own file name."""
    return frame.f_globals.get("__file__") or frame.f_code.co_filename
