"""Short names for data."""

import hashlib
import json


def digest(value: object) -> str:
    """A short name for plain data, the same in every process."""
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=16).hexdigest()
