"""Folders and tables as other tools, and dtdask itself, export them."""

import hashlib
import shutil

import pandas as pd
import pytest
from PIL import Image

import dtdask as dt
from tests.support.media import texture, write_video


@pytest.fixture
def videos(tmp_path):
    for name in ("a.mp4", "b c.mp4"):
        write_video(tmp_path / name, texture(100, 64, 96))
    return tmp_path


def opened(folder, text, name="clips.csv"):
    (folder / name).write_text(text)
    return dt.open_corpus(folder / name)


@pytest.mark.parametrize("style", ["frame_{n:04}_jpg.rf.{hash}.jpg", "{n}-{hash:.8}.png"])
def test_frames_with_a_hash_after_their_number(tmp_path, style):
    for number in range(12):
        name = style.format(n=number, hash=hashlib.md5(bytes([number])).hexdigest())
        Image.new("L", (32, 32), 10 * number).save(tmp_path / name)
    (video,) = dt.open_corpus(tmp_path)
    assert video.values[:, 0, 0].tolist() == list(range(0, 120, 10))


def test_files_that_are_passed_over_are_counted(videos, cli):
    write_video(videos / "c.mj2", texture(), "jpeg2000", "gray", container="mov")
    for name in ("x.braw", "y.BRAW", "z.r3d", "README.md", "a.jpg"):
        (videos / name).write_bytes(b"?")
    outcome = cli("info", videos, "--json")
    assert outcome.json["clips"] == 3
    assert any(note.endswith("passed over: 2 .braw, 1 .r3d.") for note in outcome.json["notes"])
    assert "2 .braw" in cli("extract", videos, "--out", videos / "f.zarr").err


@pytest.mark.parametrize(
    ("columns", "cells", "shape"),
    [
        ("time_start,time_end", "1,2", (25, 64, 96)),
        ("Start Time,End Time", "0:01,3.0", (50, 64, 96)),
        ("start_time,end_time", "2E-01,1.2e0", (25, 64, 96)),
        ("start_frame,stop_frame", "10,30", (20, 64, 96)),
        ("xmin,ymin,xmax,ymax", "8,4,40,20", (100, 16, 32)),
        ("x1,y1,x2,y2", "8,4,40,20", (100, 16, 32)),
        ("folder,weight", "night,2", (100, 64, 96)),
    ],
)
def test_the_columns_of_other_tools(videos, columns, cells, shape):
    assert opened(videos, f"path,label,{columns}\na.mp4,smoke,{cells}\n")[0].shape == shape


@pytest.mark.parametrize("column", ["end_frame", "x_center", "start_ms", "bbox"])
def test_a_column_that_may_mean_two_things_is_refused(videos, column):
    with pytest.raises(dt.InputError, match=column):
        opened(videos, f"path,label,{column}\na.mp4,smoke,8\n")


@pytest.mark.parametrize("text", ["a.mp4 0\nb c.mp4 1\n", "path label\na.mp4 0\nb c.mp4 1\n", "a.mp4,0\r\nb c.mp4,1"])
def test_lists_of_paths_and_labels(videos, text):
    corpus = opened(videos, text, "list.txt")
    assert (corpus.labels.tolist(), [len(video) for video in corpus]) == (["0", "1"], [100, 100])


def test_a_data_frame(videos):
    table = pd.DataFrame({"path": [videos / "a.mp4"] * 2, "label": [1, 2], "start": [10, None], "stop": [30, None]})
    corpus = dt.open_corpus(table)
    assert (corpus.labels.tolist(), [len(video) for video in corpus]) == (["1", "2"], [20, 100])
    assert [len(video) for video in dt.open_corpus(corpus.clips)] == [20, 100]


def test_stray_quotes_are_refused_and_a_note_of_two_lines_is_not(videos):
    with pytest.raises(dt.InputError, match=r"row 2.*quote"):
        opened(videos, 'path,label,note\na.mp4,x,"big\na.mp4,y,\na.mp4,x,6"\na.mp4,y,\n')
    assert len(opened(videos, 'path,label,note\na.mp4,x,"two\nlines"\na.mp4,y,\n')) == 2


def test_our_own_tables_are_manifests(clips, block_model, monkeypatch):
    monkeypatch.chdir(clips.parent)
    events = dt.label(block_model, "clips/stream", "out/labels", overlay=False, min_area=1, min_duration=0.3).events
    rows = dt.predict(block_model, "clips/stream", window=12, out="out/predictions.csv")
    monkeypatch.chdir(clips)
    for name, table in (("labels/events.csv", events), ("predictions.csv", rows)):
        corpus = dt.open_corpus(clips.parent / "out" / name)
        assert corpus.labels.tolist() == table["label"].tolist() != []
        shapes = zip(
            (25 * (table["stop_time"] - table["start_time"])).round(), table["height"], table["width"], strict=True
        )
        assert [video.shape for video in corpus] == list(shapes)


def test_a_folder_beside_a_split_makes_no_classes_of_the_split(synthetic, tmp_path, cli):
    for folder in ("train/sea", "train/flag", "test/sea", "test/flag", "unlabelled"):
        shutil.copytree(synthetic / "stream", tmp_path / folder)
    assert not {"train", "test"} & set(dt.open_corpus(tmp_path).labels)
    assert cli("evaluate", tmp_path).refused("unlabelled")


def test_labels_that_differ_only_in_capitals_are_noted(videos):
    corpus = opened(videos, "path,label\na.mp4,Smoke\nb c.mp4,smoke\n")
    assert any("Smoke, smoke" in note for note in dt.info(corpus)["notes"])
