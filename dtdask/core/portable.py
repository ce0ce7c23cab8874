"""Sending a user's own function or estimator to workers that do not have its file."""

import functools
import io
import operator
import sys
import threading
from typing import Any, Self

import cloudpickle
import numpy as np

from dtdask.core.errors import InputError
from dtdask.core.user_code import is_own_module

_CACHED_FUNCTION = type(functools.cache(len))
_sending = threading.Lock()


class Portable:
    """A value that travels with the user's own modules. Only a task that uses it opens it, and never a scheduler."""

    def __init__(self, value: Any = None, sent: bytes | None = None) -> None:
        self._value, self._sent = value, sent

    @property
    def value(self) -> Any:
        if self._value is None and self._sent is not None:
            try:
                self._value = cloudpickle.loads(self._sent)
            except ImportError as error:
                raise InputError(
                    f"a worker lacks a package that your method uses ({error}); install it there"
                ) from None
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        return Portable, (None, self._sent or _by_value(self._value))

    def __deepcopy__(self, memo: Any) -> Self:
        return self


class _Pickler(cloudpickle.Pickler):
    """It also sends what cloudpickle would refuse, or would look for in the user's module on the worker."""

    def reducer_override(self, value: Any) -> Any:
        if value is np.random.mtrand._rand:  # `seed` and `rand` must reach the same generator
            return operator.attrgetter("random.mtrand._rand"), (np,)
        if isinstance(value, functools.cached_property):
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        if isinstance(value, _CACHED_FUNCTION) and is_own_module(value.__module__):
            return _with_cache, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _with_cache(function: Any, settings: dict[str, Any]) -> Any:
    return functools.lru_cache(**settings)(function)


def _by_value(value: Any) -> bytes:
    with _sending:
        names = set(filter(is_own_module, list(sys.modules))) - cloudpickle.list_registry_pickle_by_value()
        modules = [module for name in names if getattr(module := sys.modules[name], "__name__", None) == name]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            _Pickler(file := io.BytesIO()).dump(value)
            return file.getvalue()
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def check_portable(value: Any, name: str) -> None:
    """Before any work, since dask would fail later and less clearly."""
    try:
        _by_value(value)
    except Exception as error:
        raise InputError(
            f"{name}: it cannot be sent to the workers ({error}); make that object inside the function"
        ) from None
