"""Telling a user's own code from installed libraries, and noticing when it has changed."""

import bisect
import contextlib
import dis
import hashlib
import inspect
import os
import site
import sys
import sysconfig
import traceback
import types
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np

ENTRY_POINTS = "dtdask.methods"

_PYTHON = "{}.{}".format(*sys.version_info)
_PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...))
_PADDING = ("NOP", "PUSH_NULL", "EXTENDED_ARG")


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


def identity_of(code: Any) -> str:
    """A name for a function or an object, and for all of the user's own code and values that it reaches."""
    walk = _Walk()
    walk.visit(code)
    return f"{walk.compiled.hexdigest()}:{walk.written.hexdigest()}:{_PYTHON}"


def is_same_code(first: str, second: str) -> bool:
    """Compiled code is what runs, and it ignores comments. Another Python compiles otherwise, so then text counts."""
    ours, theirs = first.split(":"), second.split(":")
    compared = 0 if ours[2:] == theirs[2:] else slice(1, 2)
    return ours[compared] == theirs[compared]


def explained(error: BaseException) -> str:
    """Such as `KeyError: 3 (my.py, line 12)`."""
    frames = traceback.walk_tb(error.__traceback__)
    own = [(frame, line) for frame, line in frames if is_own_module(frame.f_globals.get("__name__"))]
    place = f" ({own[-1][0].f_code.co_filename}, line {own[-1][1]})" if own else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())}{place}"


class _Walk:
    """Two digests of the same values. One takes functions as they are compiled, and one as they are written."""

    def __init__(self) -> None:
        self.compiled, self.written = hashlib.blake2b(digest_size=12), hashlib.blake2b(digest_size=12)
        self._visited: dict[int, Any] = {}

    def _add(self, data: Any) -> None:
        for digest in (self.compiled, self.written):
            digest.update(ascii(data).encode())

    def visit(self, value: Any) -> None:
        if isinstance(value, _PLAIN):
            self._add(value)
        elif isinstance(value, tuple):
            self._visit_all(value)
        elif id(value) not in self._visited:
            self._visited[id(value)] = value  # it is held, so that no other takes its id
            self._visit_new(value)

    def _visit_all(self, values: Any) -> None:
        self._add(len(values))
        for value in values:
            self.visit(value)

    def _visit_new(self, value: Any) -> None:
        if isinstance(value, types.ModuleType):
            self._add(value.__name__)
        elif isinstance(value, types.FunctionType | type) and not is_own_module(value.__module__):
            self._add(value.__qualname__)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, type):
            members = sorted(item for item in vars(value).items() if _is_written_by_hand(*item))
            self._visit_all([*value.__bases__, *members])
        elif isinstance(value, property):
            self.visit(value.fget)
        elif isinstance(value, types.MethodType):
            self.visit((value.__func__, value.__self__))
        elif inspect.getattr_static(value, "__wrapped__", None):  # Numba, a cache, or a static method
            self.visit(value.__wrapped__)
        elif type(value) in (list, set, frozenset, dict):
            items = list(value.items() if isinstance(value, dict) else value)
            self._visit_all(sorted(items, key=identity_of) if isinstance(value, set | frozenset) else items)
        elif hasattr(value, "detach") and hasattr(value, "numpy"):  # a tensor's state names its place in memory
            self.visit(value.detach().cpu().float().numpy())
        elif isinstance(value, np.ndarray):
            self._add((value.shape, str(value.dtype)))
            self.visit(value.tolist() if value.dtype.hasobject else hashlib.blake2b(value.tobytes()).hexdigest())
        else:
            self._visit_all([type(value), *_state_of(value)])

    def _visit_function(self, function: types.FunctionType) -> None:
        instructions = list(_instructions(function.__code__))
        self.compiled.update(ascii(instructions).encode())
        with contextlib.suppress(OSError):
            self.written.update(inspect.getsource(function.__code__).encode())
        names = sorted({argument for _, argument in instructions if isinstance(argument, str)})
        read = {argument for name, argument in instructions if name in ("LOAD_GLOBAL", "LOAD_NAME")}
        reached = [function.__globals__[name] for name in sorted(read) if name in function.__globals__]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # a variable that is not yet set
                reached.append(cell.cell_contents)
        for value in reached:  # this also goes on through the submodules that it adds
            if isinstance(value, types.ModuleType) and is_own_module(value.__name__):
                members = [vars(value)[name] for name in names if name in vars(value)]
                reached += [member for member in members if not any(member is known for known in reached)]
        self._visit_all([function.__defaults__, function.__kwdefaults__, *reached])


def _is_written_by_hand(name: str, member: Any) -> bool:
    return isinstance(member, types.FunctionType) or not name.startswith(("__", "_abc_"))


def _state_of(value: Any) -> list[Any]:
    """All that a copy of the object would be made from. A lock or an open file has no such thing."""
    try:
        recipe = value.__reduce_ex__(4)
    except (TypeError, RuntimeError):
        return []
    if isinstance(recipe, str):
        return [recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe[1:]]


def _instructions(code: types.CodeType) -> Iterator[tuple[str, Any]]:
    """Without lines or offsets, which differ between a file and a notebook's cell."""
    kept = [each for each in dis.get_instructions(code) if each.opname not in _PADDING]
    offsets = [each.offset for each in kept]
    for each in kept:
        if isinstance(each.argval, types.CodeType):
            yield from _instructions(each.argval)
        elif each.opcode in dis.hasjrel:
            yield each.opname, bisect.bisect_left(offsets, each.argval)
        else:
            argument = sorted(map(repr, each.argval)) if isinstance(each.argval, frozenset) else each.argval
            yield each.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument
