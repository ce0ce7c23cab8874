"""Short names for data."""

import hashlib
import json
from collections.abc import Iterable


def digest(value: object) -> str:
    """A short name for plain data, the same in every process."""
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=16).hexdigest()


def digest_rows(*columns: Iterable[object], salt: str = "") -> list[str]:
    """A digest of each row of strings and numbers."""
    rows, key = zip(*columns, strict=True), salt.encode()
    return [hashlib.blake2b(ascii(row).encode(), digest_size=16, key=key).hexdigest() for row in rows]
