"""Rebuilds the model `builtin` from the cameras' examples: `python -m tools.build_builtin [FOLDER]`.

FOLDER holds examples.csv, and is by default ../shared/data/cameras. It takes about four minutes on two cores.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import dtdask as dt
from dtdask.cli import summaries
from dtdask.core import tasks
from dtdask.core.cluster import local_cluster
from dtdask.video.framing import Framing
from dtdask.video.writer import write_mp4

CAMERAS = Path(__file__).parents[2] / "shared/data/cameras"
TARGET = Path(__file__).parents[1] / "dtdask/methods/builtin.model"

# The network looks at one frame every two seconds. The three before it show what moves.
RECIPE = {"method": "network", "side": 448, "block": 16, "fps": 4, "window": 4, "step": 8}


def with_gray_copies(examples: Path, folder: Path) -> pd.DataFrame:
    """The examples, and the same again in gray, as cameras see at night. The copies are written to the folder."""
    rows = pd.read_csv(examples, dtype={"start": "Int64", "stop": "Int64"})
    rows["path"] = [str(examples.parent / path) for path in rows["path"]]
    copies = {path: folder / f"{Path(path).stem}.mp4" for path in rows["path"].unique()}
    kept = dict(tasks.run_in_order(copies, lambda path: tasks.call(_write_gray, path, copies[path])))
    gray = rows.assign(path=[str(copies[path]) for path in rows["path"]])
    for number, row in rows.dropna(subset="stop").iterrows():
        start, stop = kept[row["path"]].searchsorted([row["start"], row["stop"]])
        gray.loc[number, ["start", "stop"]] = min(start, stop - 1), stop
    return pd.concat([rows, gray], ignore_index=True)


def _write_gray(path: str, copy: Path) -> np.ndarray:
    """Only the frames that the recipe looks at are kept. Gives their numbers."""
    clip = dt.open_corpus(path).pixels(0, Framing(fps=RECIPE["fps"]))
    with copy.open("wb") as file:
        write_mp4(file, ((frame.time, frame.picture.gray) for frame in clip.frames(clip.numbers)), crf=22)
    return clip.numbers


def main(cameras: Path = CAMERAS) -> None:
    with local_cluster(), tempfile.TemporaryDirectory() as folder:
        model = dt.train(with_gray_copies(cameras / "examples.csv", Path(folder)), **RECIPE)
    model.training["corpus"] = "model-labelled rectangles from 111 public cameras, in colour and in gray"
    model.save(TARGET)
    print(*summaries.training_lines(model, TARGET.name), sep="\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
