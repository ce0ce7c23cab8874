"""A synthetic camera: a stream that is of no interest, in which flames of `flicker` come and go."""

import dataclasses
import functools
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

import dtdask as dt
from dtdask.methods.detection import Detection
from tests.support.media import texture, write_video

NAMES = "{camera}/%Y-%m-%d_%H-%M-%S"
RATE, WINDOW = 25, 10
NOON = datetime(2026, 6, 1, 12)
_LOOP = 200


@functools.cache
def fire_model():
    clips = [texture(20, 48, 48, seed, ["flicker", "stream"][seed % 2]) for seed in range(24)]
    return _with_usual_threshold(dt.open_corpus(clips, labels=["fire", "other"] * 12), WINDOW)


def snapshot_model():
    clips = [scene(0.2 * (n // 2 + 1), *[(0, 9)] * (n % 2))[-5:, :32, :32] for n in range(48)]
    return _with_usual_threshold(dt.open_corpus(clips, labels=["other", "fire"] * 24), 5)


def _with_usual_threshold(corpus, window):
    """So that a test of events does not depend on which threshold training chooses."""
    return dataclasses.replace(dt.train(corpus, block=16, window=window), detection=Detection())


@functools.cache
def _loops():
    return texture(_LOOP, 48, 80, 50, "stream"), texture(_LOOP, 32, 32, 51, "flicker")


def scene(seconds, *fires):
    """Each fire is its start and stop in seconds, and perhaps its left edge."""
    (stream, flames), numbers = _loops(), np.arange(round(seconds * RATE))
    frames = stream[numbers % _LOOP]
    for start, stop, left in ((*fire, 0)[:3] for fire in fires):
        burning = slice(round(start * RATE), round(stop * RATE))
        frames[burning, :32, left : left + 32] = flames[numbers[burning] % _LOOP]
    return frames


def write_clip(path, frames, **options):
    return write_video(path, frames, **{"pix_fmt": "yuv444p", "crf": 8, "g": RATE, "sc_threshold": 0} | options)


def record(folder, frames, start=NOON, seconds=4, name="%Y-%m-%d_%H-%M-%S.mp4"):
    """Cut the frames into a recorder's files, and give their paths."""
    length = seconds * RATE
    return [
        write_clip(folder / (start + timedelta(seconds=first / RATE)).strftime(name), frames[first : first + length])
        for first in range(0, len(frames), length)
    ]


def spans(events):
    """Each event's camera, and its begin and end on its own clock."""
    return [(row.camera, row.begin[11:21], row.end[11:21]) for row in events.itertuples()]


def listed_events(folder):
    return pd.read_csv(folder / "events.csv", keep_default_na=False)
