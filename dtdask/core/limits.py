"""The largest inputs that are accepted. Each is far above real use, and past it the refusal is immediate."""

from dtdask.core.errors import ClipError, InputError

FRAME_PIXELS = 1 << 27  # four times 8K
FRAMES = 1 << 27  # in one file: 50 days at 30 frames a second
MANIFEST_ROWS = 20_000_000
MANIFEST_BYTES = 4 << 30
LOADED_BYTES = 4 << 30  # an array that must be read whole: a MATLAB v5 variable, a zarr or HDF5 chunk, a model
FEATURES = 1 << 24  # in one sample
STORE_SAMPLES = 1 << 27


def check_frame_size(height: int, width: int) -> None:
    if height * width > FRAME_PIXELS:
        raise ClipError(f"its frames are {width}x{height}, past the limit of {FRAME_PIXELS:,} pixels")


def check_version(name: str, kind: str, found: int, newest: int) -> None:
    if found > newest:
        raise InputError(
            f"{name}: a newer dtdask wrote this {kind} (format {found}; this release reads up to {newest}); "
            "upgrade dtdask"
        )
