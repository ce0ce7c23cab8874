"""Sending a user's own function or estimator to workers that do not have its file."""

import sys
import threading
from typing import Any, Self

from dtdask.core.errors import InputError
from dtdask.core.user_code import is_own_module

_sending = threading.Lock()


class Portable:
    """A value that travels with the user's own modules. Only a task that uses it opens it, and never a scheduler."""

    def __init__(self, value: Any = None, sent: bytes | None = None) -> None:
        self._value, self._sent = value, sent

    @property
    def value(self) -> Any:
        if self._value is None and self._sent is not None:
            import cloudpickle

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


def _by_value(value: Any) -> bytes:
    import cloudpickle

    with _sending:
        names = set(filter(is_own_module, list(sys.modules))) - cloudpickle.list_registry_pickle_by_value()
        modules = [module for name in names if getattr(module := sys.modules[name], "__name__", None) == name]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return cloudpickle.dumps(value)
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def check_portable(value: Any, name: str) -> None:
    """Before any work, since dask would fail later and less clearly."""
    try:
        _by_value(value)
    except Exception as error:
        raise InputError(
            f"{name}: it cannot be sent to the workers ({error}); open files and connections inside the function"
        ) from None
