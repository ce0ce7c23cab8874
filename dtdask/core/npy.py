"""Reading NumPy's files from several threads.

NumPy parses each header as a Python literal, and some releases of Python 3.11 fail if two threads do that at once.
"""

import io
import threading
from collections.abc import Iterable

import numpy as np

parsing_header = threading.Lock()


def arrays_in(content: bytes, wanted: Iterable[str] | None = None) -> dict[str, np.ndarray]:
    """The arrays of an `.npz` file."""
    with parsing_header, np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return {name: arrays[name] for name in wanted or arrays}
