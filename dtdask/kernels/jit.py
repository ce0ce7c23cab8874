"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; infinities and NaN keep their meaning.
_REORDERED = {"reassoc", "contract", "nsz"}


def _compile(function: Function, **options: Any) -> Function:
    # Never parallel=True: dask supplies the threads, and Numba's own pool aborts under them.
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder is writable, so each process compiles for itself, once
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile with strict floating-point arithmetic."""
    return _compile(function)


def summing_kernel(function: Function) -> Function:
    """Compile with the freedom to reorder floating-point sums."""
    return _compile(function, fastmath=_REORDERED)
