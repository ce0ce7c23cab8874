"""Clusters as a manifest that trains as it is, and the command that trains on it."""

import shlex

import numpy as np
import pandas as pd

from dtdask.corpus.manifest import path_from
from dtdask.descriptors.fused import Fused
from dtdask.learning.rows import balanced_sample
from dtdask.methods.discovery import Discovery
from dtdask.methods.registry import DEFAULT_METHOD, METHODS
from dtdask.video.levels import ANY, levels_for

MOST_CUT_ROWS = 20_000
"""A manifest lists every clip, but only so many windows or blocks: enough to train on, and few enough to edit."""

_REGION = ["top", "left", "height", "width"]


def paths_from(folder: str, clips: pd.DataFrame) -> np.ndarray:
    """How a manifest in this folder names each clip's source: by a relative path, where there is one."""
    sources = zip(clips["url"].tolist(), clips["member"].tolist(), strict=True)
    return np.array([path_from(folder, url, member) for url, member in sources], object)


def training_manifest(found: Discovery, paths: np.ndarray) -> pd.DataFrame:
    """A cluster's rows come together, the most typical first. `paths` has one for each clip."""
    rows = np.concatenate(found.members)
    if found.sampling.cuts:
        rows = rows[balanced_sample(found.clustering.codes[rows], MOST_CUT_ROWS, found.settings["seed"])]
    numbers, table = found.samples["clip"][rows], found.rows(rows)
    clips = found.corpus.clips.take(numbers).reset_index(drop=True)
    # A file with no camera is a group of its own, so that no score tests on a file that it trained on.
    about = {"path": paths[numbers], "label": table["label"]}
    about |= {"group": clips["group"].where(clips["group"] != "", paths[numbers])}
    about |= {"fold": clips["fold"]} if (clips["fold"] != "").any() else {}
    about |= {"split": clips["split"]} if 0 < (clips["split"] == "test").sum() < len(clips) else {}
    places = _places(found).iloc[rows].reset_index(drop=True).astype(object)
    if not found.sampling.block:  # `train` scales a whole frame, and leaves a rectangle as it is
        places.loc[_fills_its_frame(found)[numbers], _REGION] = ""
    return pd.concat([pd.DataFrame(about), places, table[["distance", "given_label"]]], axis=1)


def _places(found: Discovery) -> pd.DataFrame:
    """The frames and pixels of each sample. One that is too small for the default method grows, within its clip."""
    samples, places = found.samples, {}
    lengths = samples["stop"] - samples["start"], samples["height"], samples["width"]
    for name, length, least in zip(("start", "top", "left"), lengths, Fused().smallest, strict=True):
        start = samples[name]
        spans = pd.DataFrame({"start": start, "stop": start + length, "length": length}).groupby(samples["clip"])
        first, last = spans["start"].transform("min").to_numpy(), spans["stop"].transform("max").to_numpy()
        if found.sampling.resize and name != "start":
            # The blocks of resized frames differ by a pixel, and the smaller might not scale back to a whole block.
            length = spans["length"].transform("max").to_numpy()
        grown = np.minimum(np.maximum(length, least), last - first)
        places[name] = np.clip(start - (grown - length) // 2, first, last - grown), grown
    (start, frames), (top, height), (left, width) = places.values()
    place = {"start": start, "stop": start + frames, "top": top, "left": left, "height": height, "width": width}
    return pd.DataFrame(place)


def _fills_its_frame(found: Discovery) -> np.ndarray:
    """For each clip, whether it has the whole of its source's frames."""
    corpus = found.corpus
    is_whole = ~corpus.clips[_REGION].to_numpy().any(axis=1)
    if "store" in found.settings:  # it keeps the sizes of its samples, and not those of their sources
        samples = found.samples[np.unique(found.samples["clip"], return_index=True)[1]]
        samples = samples[(samples["top"] == 0) & (samples["left"] == 0)]
        sizes = zip(corpus.headers(samples["clip"]), samples[["height", "width"]].tolist(), strict=True)
        is_whole[:] = False
        is_whole[samples["clip"]] = [header is not None and header.shape == size for header, size in sizes]
    return is_whole


def training_command(found: Discovery, manifest: str) -> str:
    """The command that trains on samples like those that were clustered."""
    sampling, method = found.sampling, found.settings["method"]
    options = {"method": method if method in METHODS and method != DEFAULT_METHOD else None}
    options |= {name: getattr(sampling, name) for name in ("block", "window", "side", "fps", "resize")}
    if isinstance(sampling.resize, tuple):
        options["resize"] = f"{sampling.resize[1]}x{sampling.resize[0]}"
    if levels := levels_for(ANY, sampling.levels):
        options["levels"] = f"{levels[0]:g}:{levels[1]:g}"
    given = {f"--{name}": str(value).removesuffix(".0") for name, value in options.items() if value}
    flags = [token for pair in given.items() for token in pair]
    if sampling.gray:
        flags.append("--gray")
    return shlex.join(["dtdask", "train", manifest, *flags, "--out", "clusters.model"])
