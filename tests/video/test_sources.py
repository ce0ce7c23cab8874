"""Image sequences, stored arrays, MATLAB files, and the benchmarks as they are downloaded."""

import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import tifffile
import xarray as xr
import zarr
from PIL import Image

import dtdask as dt
from tests.support.media import texture, write_video
from tests.support.servers import s3_client

GRAY, RGB = texture(12, 20, 24), texture(12, 20, 24, colour=True)
LUMA = RGB @ [0.299, 0.587, 0.114]


def save_frames(folder, frames, pattern="{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, start=1):
        Image.fromarray(frame).save(folder / pattern.format(number))


def save_hdf5(path, array):
    with h5py.File(path, "w") as file:
        file.create_dataset("camera/frames", data=array, chunks=(5, *array.shape[1:]), compression="gzip")
        file["times"] = np.arange(len(array))


def save_v73(path, variables):
    """As MATLAB lays it out: axes reversed, and cells and struct arrays as references."""

    def put(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, item in value.items():
                put(node, field, item)
        elif isinstance(value, tuple):
            node, kind = group.create_group(name), "struct"
            for field in value[0]:
                node[field] = references([item[field] for item in value])
        elif isinstance(value, list):
            node, kind = group.create_dataset(name, data=references(value)), "cell"
        elif isinstance(value, str):
            node, kind = group.create_dataset(name, data=np.uint16([[ord(c)] for c in value])), "char"
        else:
            node, kind = group.create_dataset(name, data=np.atleast_2d(value).T), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    def references(items):
        return np.array([[put(kept, str(next(names)), item).ref] for item in items], h5py.ref_dtype)

    with h5py.File(path, "w", userblock_size=512) as file:
        kept, names = file.create_group("#refs#"), iter(range(10**6))
        for name, value in variables.items():
            put(file, name, value)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_v5(path, variables):
    def converted(value):
        if isinstance(value, tuple):
            return np.array([tuple(item.values()) for item in value], [(field, object) for field in value[0]])
        if isinstance(value, list):
            cell = np.empty(len(value), object)
            for place, item in enumerate(value):
                cell[place] = item
            return cell
        return value

    scipy.io.savemat(path, {name: converted(value) for name, value in variables.items()})


def time_last(frames):
    return np.moveaxis(frames, 0, -1)


STORED = {
    "frames": (GRAY, lambda path: save_frames(path, GRAY)),
    "colour frames": (LUMA, lambda path: save_frames(path, RGB, "cam2_frame{:03}.bmp")),
    "deep frames": (GRAY, lambda path: save_frames(path, GRAY.astype(np.uint16) * 257)),
    "tiff frames": (GRAY, lambda path: save_frames(path, GRAY, "{}.tif")),
    "pages.tif": (GRAY, lambda path: tifffile.imwrite(path, GRAY, compression="zlib")),
    "lzw.tif": (
        GRAY,
        lambda path: Image.fromarray(GRAY[0]).save(
            path, compression="tiff_lzw", save_all=True, append_images=map(Image.fromarray, GRAY[1:])
        ),
    ),
    "colour.tif": (LUMA, lambda path: tifffile.imwrite(path, RGB)),
    "12 bits.tif": (GRAY, lambda path: tifffile.imwrite(path, GRAY.astype(np.uint16) * 16)),
    "imagej.tif": (GRAY, lambda path: tifffile.imwrite(path, GRAY, imagej=True, truncate=True)),
    "bytes.npy": (GRAY, lambda path: np.save(path, GRAY)),
    "unit.npy": (GRAY, lambda path: np.save(path, GRAY / 255)),
    "big-endian.npy": (GRAY, lambda path: np.save(path, GRAY.astype(">f4"))),
    "fortran.npy": (GRAY, lambda path: np.save(path, np.asfortranarray(GRAY))),
    "torch.npy": (LUMA, lambda path: np.save(path, RGB.transpose(0, 3, 1, 2).copy())),
    "a.h5": (LUMA, lambda path: save_hdf5(path, RGB)),
    "array.zarr": (GRAY, lambda path: zarr.create_array(path, data=GRAY, chunks=(5, 20, 24), zarr_format=2)),
    "named.zarr": (
        GRAY,
        lambda path: xr.Dataset({"v": (("y", "x", "time"), time_last(GRAY))}).to_zarr(path, consolidated=False),
    ),
    **{
        f"{name} {save.__name__}.mat": (
            expected,
            lambda path, save=save, value=value: save(path, {"fps": 25, "v": value}),
        )
        for save in (save_v5, save_v73)
        for name, expected, value in [
            ("gray", GRAY, time_last(GRAY).astype(float)),
            ("colour", LUMA, time_last(RGB)),
            ("movie", LUMA, tuple({"cdata": frame} for frame in RGB)),
        ]
    },
}


@pytest.mark.parametrize("name", STORED)
def test_each_kind_gives_the_same_frames_from_disk_and_bucket(tmp_path, bucket, s3, cli, name):
    expected, save = STORED[name]
    save(tmp_path / name)
    s3_client(s3).put(str(tmp_path / name), f"{bucket}/{name}", recursive=True)
    for source in (tmp_path / name, f"{bucket}/{name}", tmp_path):
        assert np.abs(dt.open_video(source, chunks=5).values - expected.astype(float)).max() <= 0.51
    (tmp_path / "m.csv").write_text(f"path,start\n{name},7\n{bucket}/{name},7\n")
    outcome = cli("info", tmp_path / "m.csv", "--json")
    assert (outcome.status, outcome.json["sizes"], outcome.json["frames"]["most"]) == (0, {"24x20": 2}, 5)


def test_the_matlab_movie_equals_its_avi(footage):
    np.testing.assert_array_equal(*(dt.open_video(footage / f"formats/demo.{kind}") for kind in ("mat", "avi")))


def test_twelve_bits_are_not_rounded_to_eight(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.arange(4096, dtype=np.uint16).reshape(8, 16, 32))
    assert len(np.unique(dt.open_video(tmp_path / "a.tif"))) == 4096


@pytest.mark.parametrize("save", [save_v5, save_v73])
def test_a_cell_is_many_clips(tmp_path, save):
    save(tmp_path / "a.mat", {"clips": [time_last(GRAY[:length]) for length in (5, 6, 7)]})
    assert [len(video) for video in dt.open_corpus(tmp_path / "a.mat")] == [5, 6, 7]
    np.testing.assert_array_equal(dt.open_video(f"{tmp_path}/a.mat#clips/2"), GRAY[:6])
    with pytest.raises(dt.InputError, match=r"3 clips.*a\.mat#clips/1"):
        dt.open_video(tmp_path / "a.mat")


def test_folders_of_frames_and_numbered_stacks_in_class_folders(tmp_path):
    save_frames(tmp_path / "fire/one", GRAY[:5])
    save_frames(tmp_path / "fire/two", GRAY[:6], "left{}.png")
    save_frames(tmp_path / "fire/two", GRAY[:7], "right{}.png")
    save_frames(tmp_path / "sea", GRAY[:2], "clip{}.jpg")  # thumbnails of the videos
    for number in (1, 2):
        write_video(tmp_path / f"sea/clip{number}.mp4", GRAY[:8])
        tifffile.imwrite(tmp_path / f"sea/stack{number}.tif", GRAY[:9])
    corpus = dt.open_corpus(tmp_path)
    assert sorted(zip(corpus.labels, map(len, corpus), strict=True)) == [("fire", 5), ("fire", 6), ("fire", 7)] + [
        ("sea", n) for n in (8, 8, 9, 9)
    ]
    assert [len(dt.open_video(path)) for path in corpus.clips["path"]] == list(map(len, corpus))


def test_a_frame_that_is_broken_or_of_another_size_is_named(tmp_path):
    save_frames(tmp_path, [*GRAY[:3], GRAY[3, :10]])
    with pytest.raises(dt.ClipError, match="from 24x20 to 24x10 at frame 3"):
        dt.open_video(tmp_path).compute()
    (tmp_path / "2.png").write_bytes(b"?")
    with pytest.raises(dt.ClipError, match=r"frame 2\.png cannot be read"):
        dt.open_video(tmp_path).compute()


@pytest.mark.parametrize("name", ["pages.tif", "bytes.npy", "a.h5", "gray save_v5.mat", "gray save_v73.mat"])
def test_a_cut_array_file_is_named(tmp_path, name):
    STORED[name][1](path := tmp_path / name)
    content = path.read_bytes()
    for length in np.linspace(0, len(content) - 20, 12).astype(int):
        path.write_bytes(content[:length])
        with pytest.raises(dt.ClipError, match=name):
            dt.open_video(path).compute()


def test_pickles_and_links_to_other_files_are_never_followed(tmp_path):
    np.save(tmp_path / "a.npy", np.empty((2, 2, 2), object))
    zarr.create_array(tmp_path / "b.zarr", data=GRAY, zarr_format=2)
    described = json.loads((tmp_path / "b.zarr/.zarray").read_text())
    (tmp_path / "b.zarr/.zarray").write_text(json.dumps(described | {"compressor": {"id": "pickle"}}))
    GRAY.tofile(tmp_path / "private")
    with h5py.File(tmp_path / "c.h5", "w") as file:
        file.create_dataset("v", GRAY.shape, np.uint8, external=[(str(tmp_path / "private"), 0, GRAY.size)])
    np.save(tmp_path / "d.npy", np.where(GRAY.max() == GRAY, np.nan, GRAY))
    for name, cause in {"a.npy": "pickle", "b.zarr": "pickle", "c.h5": "other files", "d.npy": "NaN"}.items():
        with pytest.raises(dt.ClipError, match=f"{name}: .*{cause}"):
            dt.open_video(tmp_path / name).compute()


def test_ucla_by_its_file_names(footage, tmp_path, cli):
    names = pd.read_csv(footage / "ucla-names.csv")
    for seed, name in enumerate(names["path"]):
        write_video(tmp_path / name, texture(3, 16, 16, seed), "mpeg4")
    assert pd.Series(dt.open_corpus(tmp_path).labels).value_counts().tolist() == [4] * 50
    nine = dt.open_corpus(tmp_path, ucla_classes=9).clips
    assert dict(zip(nine["path"].str.removeprefix(f"{tmp_path}/"), nine["label"], strict=True)) == dict(names.values)
    result = cli("evaluate", tmp_path, "--ucla-classes", 8, "--method", "lbp", "--protocol", "halves:2", "--json").json[
        "results"
    ][0]
    assert (len(result["classes"]), result["tests"]) == (8, 92)


@pytest.mark.parametrize("save", [save_v5, save_v73])
def test_ucla_in_its_matlab_form(tmp_path, save):
    scenes = ["candle", "fire", "plant-a-far", "boiling-b-near"]
    save(tmp_path / "ucla_patches.mat", {"imgdb": [time_last(GRAY[: 5 + n]) for n in range(4)]})
    save(
        tmp_path / "ImageMaster.mat",
        {"imagemaster": [{"root": f"ucladb_{scene}_1s1", "class": scene} for scene in scenes]},
    )
    for source in (tmp_path, tmp_path / "ucla_patches.mat"):
        corpus = dt.open_corpus(source)
        assert (corpus.labels.tolist(), list(map(len, corpus))) == (scenes, [5, 6, 7, 8])
    assert dt.open_corpus(tmp_path, ucla_classes=8).labels.tolist() == ["fire", "fire", "boiling"]


def test_dyntex_plus_plus(tmp_path, cli):
    (tmp_path / "imgdb").mkdir()
    for number in range(4):
        save_v5(tmp_path / f"imgdb/{number}.mat", {"subv": time_last(GRAY[: 5 + number]), "mask": np.ones((4, 4, 4))})
    records = [{"filepath": f"imgdb\\{number}.mat", "class": 1 + number // 2} for number in range(4)]
    save_v5(tmp_path / "dyntex++_info.mat", {"imagemaster": records})
    corpus = dt.open_corpus(tmp_path)
    assert (corpus.labels.tolist(), list(map(len, corpus))) == (["1", "1", "2", "2"], [5, 6, 7, 8])
    save_v5(tmp_path / "dyntex++_info.mat", {"imagemaster": [{"filepath": "a", "kind": 1, "root": "b"}] * 2})
    assert cli("evaluate", tmp_path).refused("dyntex++_info.mat", "its fields are filepath, kind, root")


def test_ucsd_traffic_equals_its_manifest(footage, tmp_path):
    rows = pd.read_csv(footage / "traffic/clips.csv")
    shutil.copytree(footage / "traffic/video", tmp_path / "trafficdb/video")
    lines = [f"{n}\t{row.path[6:-4]}\t{row.label}" for n, row in rows.iterrows()]
    (tmp_path / "trafficdb/ImageMaster").write_text("\n".join(["# index, name, class", *lines]))
    (tmp_path / "trafficdb/EvalSet_test").write_text(
        "\n".join(",".join(map(str, rows.index[rows.fold == k])) for k in range(4))
    )
    expected = dt.open_corpus(footage / "traffic/clips.csv").to_pandas()
    for source in (tmp_path / "trafficdb", shutil.make_archive(tmp_path / "db", "zip", tmp_path, "trafficdb")):
        corpus = dt.open_corpus(source)
        pd.testing.assert_frame_equal(corpus.to_pandas().drop(columns="path"), expected.drop(columns="path"))
        np.testing.assert_array_equal(corpus[7], dt.open_video(footage / "traffic" / rows.path[7])[1:])
