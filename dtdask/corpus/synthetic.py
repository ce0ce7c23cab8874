"""A small synthetic corpus, for the demo and the tests: noise filtered to drift, flicker or sway."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dtdask.core import tasks
from dtdask.video.pictures import to_bytes
from dtdask.video.reader import NOMINAL_RATE
from dtdask.video.writer import write_mp4


class Texture(NamedTuple):
    grain: tuple[float, float]  # the size of a feature, in rows and columns
    drift: tuple[float, float]  # rows and columns a frame
    lifetime: float  # frames
    period: float  # frames, or 0 for no oscillation


TEXTURES = {
    "billows": Texture((3.0, 3.0), (-0.5, 0.2), 14, 0),
    "flicker": Texture((3.0, 2.0), (-1.0, 0.0), 3, 0),
    "ripples": Texture((1.6, 3.0), (0.0, 0.0), 14, 9),
    "rustle": Texture((1.6, 1.6), (0.0, 0.0), 5, 16),
    "stream": Texture((1.8, 2.4), (0.0, 1.0), 9, 0),
}


def texture_clip(name: str, shape: tuple[int, int, int], seed: int) -> np.ndarray:
    """RGB frames. Scale, speed, contrast, tint and noise vary from clip to clip, so that the classes overlap."""
    random, texture = np.random.default_rng(seed), TEXTURES[name]
    grain = np.multiply(texture.grain, random.lognormal(0, 0.22, 2))
    drift = np.multiply(texture.drift, random.lognormal(0, 0.3)) + random.normal(0, 0.2, 2)
    lifetime, pace = texture.lifetime * random.lognormal(0, 0.3), random.lognormal(0, 0.2)
    t, y, x = np.meshgrid(*(2 * np.pi * np.fft.fftfreq(size) for size in shape), indexing="ij", sparse=True)
    beat = np.abs(t + drift[0] * y + drift[1] * x) - (2 * np.pi * pace / texture.period if texture.period else 0)
    spectrum = (1 + (grain[0] * y) ** 2 + (grain[1] * x) ** 2) ** -1.5 / np.sqrt(1 + (lifetime * beat) ** 2)
    field = np.fft.ifftn(np.fft.fftn(random.standard_normal(shape)) * spectrum).real
    gray = (
        random.uniform(90, 160)
        + random.uniform(18, 42) * field / field.std()
        + random.normal(0, random.uniform(0.5, 3), shape)
    )
    return to_bytes(gray[..., None] * random.uniform(0.85, 1.1, 3))


def write_corpus(folder: Path, clips: int = 10, shape: tuple[int, int, int] = (44, 64, 64), seed: int = 0) -> None:
    """One folder of MP4 files for each texture."""
    seeds = {
        (name, number): 1_000_000 * seed + 1000 * kind + number
        for kind, name in enumerate(TEXTURES)
        for number in range(clips)
    }
    videos = tasks.run_in_order(seeds, lambda clip: tasks.call(_encoded, clip[0], shape, seeds[clip]))
    for (name, number), content in videos:
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / f"synthetic-{number}.mp4").write_bytes(content)


def _encoded(name: str, shape: tuple[int, int, int], seed: int) -> bytes:
    file = io.BytesIO()
    write_mp4(file, zip(np.arange(shape[0]) / NOMINAL_RATE, texture_clip(name, shape, seed), strict=True))
    return file.getvalue()
