"""Noticing when a user's function has changed, or any code or value of theirs that it reaches."""

import bisect
import contextlib
import dis
import functools
import hashlib
import inspect
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from dtdask.core.user_code import is_own_module

Instruction = tuple[str, Any]

_PYTHON = "{}.{}".format(*sys.version_info)
_PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...))
_PADDING = ("NOP", "PUSH_NULL", "EXTENDED_ARG")
_ADDING = ("append", "add", "extend", "setdefault", "update")


def identity_of(code: Any) -> str:
    """A name for a function or an object, and for all of the user's own code and values that it reaches."""
    walk = _Walk()
    walk.visit(code)
    return f"{walk.compiled.hexdigest()}:{walk.written.hexdigest()}:{_PYTHON}"


def is_same_code(first: str, second: str) -> bool:
    """Compiled code is what runs, and it ignores comments. Another Python compiles otherwise, so then text counts."""
    (compiled, written, python), (other_compiled, other_written, other_python) = first.split(":"), second.split(":")
    return compiled == other_compiled if python == other_python else written == other_written


class _Walk:
    """Two digests of the same values. One takes functions as they are compiled, and one as they are written."""

    def __init__(self) -> None:
        self.compiled, self.written = hashlib.blake2b(digest_size=12), hashlib.blake2b(digest_size=12)
        self._visited: dict[int, tuple[int, Any]] = {}  # each value is held, so that no other takes its id

    def _add(self, data: Any) -> None:
        for digest in (self.compiled, self.written):
            digest.update(ascii(data).encode())

    def visit(self, value: Any) -> None:
        if isinstance(value, _PLAIN):
            self._add(value)
        elif isinstance(value, tuple):
            self._visit_all(value)
        elif id(value) in self._visited:
            self._add(["again", self._visited[id(value)][0]])
        else:
            self._visited[id(value)] = len(self._visited), value
            self._visit_new(value)

    def _visit_all(self, values: Any) -> None:
        self._add(len(values))
        for value in values:
            self.visit(value)

    def _visit_new(self, value: Any) -> None:
        if isinstance(value, types.ModuleType):
            self._add(value.__name__)
        elif isinstance(value, types.FunctionType) and is_own_module(value.__globals__.get("__name__")):
            self._visit_function(value)
        elif inspect.getattr_static(value, "__wrapped__", None):  # Numba, a cache, a dispatcher or a static method
            self.visit((value.__wrapped__, *getattr(value, "registry", {}).items()))
        elif isinstance(value, type) and is_own_module(value.__module__):
            members = sorted(item for item in vars(value).items() if _is_written_by_hand(*item))
            self._visit_all([*value.__bases__, *members])
        elif isinstance(value, types.FunctionType | types.BuiltinFunctionType | type):
            # A library moves things between its own modules from one release to the next.
            self._add([str(value.__module__).partition(".")[0], value.__qualname__])
        else:
            self._visit_all(_contents_of(value))

    def _visit_function(self, function: types.FunctionType) -> None:
        instructions = list(_instructions(function.__code__))
        self.compiled.update(ascii(instructions).encode())
        with contextlib.suppress(OSError):
            self.written.update(inspect.getsource(function.__code__).encode())
        read = {argument for name, argument in instructions if name in ("LOAD_GLOBAL", "LOAD_NAME")}
        variables = {name: function.__globals__[name] for name in read if name in function.__globals__}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # a variable that is not yet set
                variables[name] = cell.cell_contents
        reached = [variables[name] for name in sorted(variables.keys() - set(_kept_by_itself(instructions, variables)))]
        names = sorted({argument for _, argument in instructions if isinstance(argument, str)})
        for value in reached:  # this also goes on through the submodules that it adds
            if isinstance(value, types.ModuleType) and is_own_module(value.__name__):
                members = [vars(value)[name] for name in names if name in vars(value)]
                reached += [member for member in members if not any(member is known for known in reached)]
        self._visit_all([function.__defaults__, function.__kwdefaults__, vars(function), *reached])


def _kept_by_itself(instructions: list[Instruction], variables: dict[str, Any]) -> Iterator[str]:
    """The variables that a function itself changes as it runs, such as a count of its calls or a cache."""
    padded = [*instructions, ("", None), ("", None)]
    for (name, variable), (_, attribute), (after_next, _) in zip(instructions, padded[1:], padded[2:], strict=False):
        if name in ("STORE_GLOBAL", "STORE_DEREF"):
            yield variable
        elif name in ("LOAD_GLOBAL", "LOAD_DEREF") and isinstance(variables.get(variable), list | dict | set):
            yield from [variable] if attribute in _ADDING or after_next == "STORE_SUBSCR" else []


def _is_written_by_hand(name: str, member: Any) -> bool:
    return isinstance(member, types.FunctionType) or not name.startswith(("__", "_abc_"))


def _contents_of(value: Any) -> list[Any]:
    """What tells one object from another. For most, that is all that a copy of it would be made from."""
    kind = type(value)
    if kind in (list, dict):
        return list(value.items() if kind is dict else value)
    if kind in (set, frozenset):
        return sorted(value, key=identity_of)
    if isinstance(value, property | functools.cached_property):
        return [value.fget if isinstance(value, property) else value.func]
    if kind is types.MethodType:
        return [value.__func__, value.__self__]
    if value is np.random.mtrand._rand:  # NumPy's global generator starts afresh in each process
        return []
    if isinstance(value, np.ndarray):
        data = value.tolist() if value.dtype.hasobject else hashlib.blake2b(value.tobytes()).hexdigest()
        return [value.shape, str(value.dtype), data]
    if hasattr(kind, "detach") and hasattr(kind, "numpy"):  # a tensor's state names its place in memory
        return [value.detach().cpu().float().numpy()]
    if hasattr(kind, "tocoo"):  # a sparse matrix notes things about itself as it is used
        return [value.shape, *value.nonzero(), value.tocoo().data]
    try:
        recipe = value.__reduce_ex__(4)
    except (TypeError, RuntimeError):  # a lock or an open file
        return [kind]
    parts = [recipe] if isinstance(recipe, str) else recipe[1:]
    return [kind, *(list(part) if isinstance(part, Iterator) else part for part in parts)]


def _instructions(code: types.CodeType) -> Iterator[Instruction]:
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
