"""However a corpus is cut into pieces and tasks, its features are the same."""

import pickle

import av
import numpy as np
import pytest

import dtdask as dt
from dtdask.descriptors import descriptor
from dtdask.descriptors.dynamics import Invariants, Systems
from dtdask.descriptors.fused import Fused
from dtdask.descriptors.histograms import FrameHistograms, MeanImageHistogram, SuperHistogram, ThreePlanes
from dtdask.engine import layout, plan
from dtdask.engine.frame_ring import FrameRing
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.engine.table import describe
from dtdask.video import decoder
from tests.support import oracles
from tests.support.media import decode_plainly, texture, write_video

DESCRIPTORS = [
    SuperHistogram(),
    MeanImageHistogram(),
    FrameHistograms(1, patches=1),
    ThreePlanes(time_radius=2),
    Fused(),
]


def largest_gap(first, second):
    """How far two rows of `fused` features differ, in the histogram or the number where they differ most.

    The gaps of a histogram's bins are added up, since nearly every bin is itself smaller than any useful tolerance.
    """
    starts = np.cumsum([0, *(width for _, width in Fused.parts[:-1])])
    return np.add.reduceat(np.abs(first - second), starts).max()


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    write_video(folder / "v.mp4", texture(450, 36, 40, colour=True), g=23, bf=2, sc_threshold=0)
    rows = ["0,,,", "17,431,3,20", "100,130,,", "400,,,", "2s,3s,,"]
    (folder / "m.csv").write_text("\n".join(["path,start,stop,top,height", *(f"v.mp4,{row}" for row in rows)]))
    return dt.open_corpus(folder / "m.csv")


@pytest.mark.parametrize(
    "sampling",
    [
        Sampling(), Sampling(frames="5:300", fps=10), Sampling(block=16), Sampling(window=22, block=16),
        Sampling(window=12, step=5, fps=15), Sampling(window=12, step=50, resize=0.9),
    ],
)  # fmt: skip
def test_shares_of_a_long_file_leave_no_seam(long, many_shares, sampling):
    pipelines = [Pipeline(each, sampling) for each in (*DESCRIPTORS, Invariants(order=4, votes=3))]
    pipelines.append(Pipeline(SuperHistogram(), sampling, first_frames=3))
    assert [job.shares for job in plan.Plan(long, pipelines)] == [1]
    whole = describe(long, pipelines)
    many_shares(40)
    assert all(job.shares > 5 for job in plan.Plan(long, pipelines))
    for together, shared in zip(whole, describe(long, pipelines), strict=True):
        assert shared.samples.tobytes() == together.samples.tobytes()
        np.testing.assert_array_equal(shared.features, together.features)


def test_the_size_of_a_piece_changes_nothing(long, monkeypatch):
    pipelines = [Pipeline(each, Sampling()) for each in DESCRIPTORS]
    large = describe(long, pipelines)
    monkeypatch.setattr(descriptor, "_PIECE_PIXELS", 7000)
    for first, second in zip(large, describe(long, pipelines), strict=True):
        assert first.samples.tobytes() == second.samples.tobytes()
        np.testing.assert_array_equal(first.features, second.features)


def test_each_block_is_described_as_a_clip_of_its_own(long):
    pipelines = [
        Pipeline(each, Sampling(window=20, block=16, gray=True)) for each in (ThreePlanes(), Fused(), Systems(votes=1))
    ]
    pixels = decode_plainly(long.clips["url"][0])
    for table in describe(long[[2]], pipelines):
        places = table.samples[["start", "top", "left"]].tolist()
        assert places == [(t, y, x) for t in (100, 110) for y in (0, 16, 20) for x in (0, 16, 24)]
        blocks = dt.open_corpus([pixels[t : t + 20, y : y + 16, x : x + 16] for t, y, x in places])
        np.testing.assert_array_equal(
            table.features, describe(blocks, [Pipeline(table.pipeline.descriptor, Sampling())])[0].features
        )


def test_three_planes_count_the_same_voxels():
    video = texture(9, 12, 13)
    (table,) = describe(dt.open_corpus(video), [Pipeline(ThreePlanes(1, time_radius=2), Sampling())])
    planes = [
        [oracles.lbp(frame, 1) for frame in video[2:-2]],
        [oracles.lbp(video[:, y], 1, row_radius=2) for y in range(1, 11)],
        [oracles.lbp(video[:, :, x], 1, row_radius=2) for x in range(1, 12)],
    ]
    expected = [np.bincount(np.ravel(codes), minlength=256) / (5 * 10 * 11) for codes in planes]
    np.testing.assert_allclose(table.features[0], np.ravel(expected), rtol=1e-6)


def test_bursts_estimate_what_every_frame_would_give(monkeypatch):
    from dtdask.descriptors import fused

    corpus, pipeline = dt.open_corpus(texture(63, 130, 140, colour=True)), Pipeline(Fused(), Sampling())
    (in_bursts,) = describe(corpus, [pipeline])
    monkeypatch.setattr(fused, "_LARGE", 1 << 30)
    (in_full,) = describe(corpus, [pipeline])
    assert 0 < largest_gap(in_bursts.features[0], in_full.features[0]) < 0.1  # another clip of its class is 0.5 away


def test_gray_sources_have_no_colour_and_deep_ones_the_same_scale(tmp_path):
    frames = texture(12)
    for name, pix_fmt in (("eight", "yuv420p"), ("ten", "yuv420p10le")):
        write_video(tmp_path / f"{name}.mkv", frames, "ffv1", pix_fmt)
    (table,) = describe(dt.open_corpus(tmp_path), [Pipeline(Fused(), Sampling())])
    assert not table.features[:, -Fused.colour_width :].any()
    np.testing.assert_allclose(*table.features, atol=0.05)
    # Rounding to 8 bits changes many ties, so the histograms are checked against the stored 10 bits themselves.
    with av.open(str(tmp_path / "ten.mkv")) as container:
        planes = [np.frombuffer(frame.planes[0], "<u2").reshape(32, -1)[:, :40] for frame in container.decode(video=0)]
    gray = (np.array(planes, float) - 64) * 255 / 876
    assert largest_gap(table.features[1], dt.features(gray, levels=(0, 255))["features"].values[0]) < 0.05


def test_moving_blocks_fill_a_bag_first():
    video = np.full((20, 64, 64), 100, np.uint8)
    video[:, 16:32, :48] = texture(20, 16, 48)
    (table,) = describe(dt.open_corpus(video), [Pipeline(Invariants(votes=20), Sampling())])
    assert table.features.reshape(20, -1)[:, 0].tolist() == [1] * 3 + [-1] * 13 + [0] * 4


def test_clips_and_views_of_one_file_share_one_decode(long, monkeypatch):
    made, real = [], decoder.DecodedPicture
    monkeypatch.setattr(decoder, "DecodedPicture", lambda *arguments: made.append(1) or real(*arguments))
    describe(long[:4], [Pipeline(each, Sampling(window=window)) for each in DESCRIPTORS for window in (None, 20)])
    assert len(made) == 450


@pytest.mark.parametrize("sampling", [Sampling(window=5), Sampling(window=22, block=8, fps=15), Sampling(block=8)])
def test_a_draw_is_a_few_of_the_clips_own_samples_whatever_the_plan_and_the_methods(long, many_shares, sampling):
    (every,) = describe(long, [Pipeline(SuperHistogram(1, patches=1), sampling)])
    drawing = Pipeline(SuperHistogram(1, patches=1), sampling, budget=12)
    (alone,) = describe(long, [drawing])
    assert np.bincount(alone.samples["clip"]).tolist() == np.minimum(np.bincount(every.samples["clip"]), 12).tolist()
    row_of = {sample.tobytes(): row for row, sample in enumerate(every.samples)}
    rows = [row_of[sample.tobytes()] for sample in alone.samples]
    np.testing.assert_array_equal(alone.features, every.features[rows])
    assert not sampling.window or np.ptp(alone.samples["start"][alone.samples["clip"] == 0]) > 300
    many_shares(40)
    for table in describe(long, [drawing, Pipeline(Fused(), sampling, budget=12)]):
        assert table.samples.tobytes() == alone.samples.tobytes()


def test_samples_that_are_not_drawn_are_not_described(tmp_path, monkeypatch):
    for name in ("flicker", "stream"):
        write_video(tmp_path / name / "v.mp4", texture(240, 128, 128, name=name), g=20)
    counts, real = [], SuperHistogram.summarise
    monkeypatch.setattr(
        SuperHistogram, "summarise", lambda self, cells: counts.append(len(cells.gray)) or real(self, cells)
    )
    monkeypatch.setattr(layout, "_BLOCKS_OF_A_CORPUS", 200)
    assert dt.train(tmp_path, "lbp", block=16, window=12).training["samples"] == sum(counts) == 200


def test_a_large_corpus_makes_few_jobs_and_each_pickles(synthetic):
    corpus = dt.open_corpus(synthetic)[[0] * 100_000]
    corpus.clips["url"] += np.arange(100_000).astype(str)
    jobs = list(plan.Plan(corpus, [Pipeline(Fused(), Sampling())]))
    assert 64 <= len(jobs) <= 500
    assert sorted(clip for job in jobs for clip in job.clips) == list(range(100_000))
    assert pickle.loads(pickle.dumps(jobs[0])).clips == jobs[0].clips


def test_the_ring_gives_any_run_of_its_latest_frames():
    random = np.random.default_rng(0)
    for length in (1, 6, 7, 12):
        ring = FrameRing(length, (2,), int)
        for count in range(1, 99):
            ring.place_for(count - 1)[:] = count - 1, -count
            start = random.integers(max(0, count - length), count)
            stop = random.integers(start, count) + 1
            assert ring.run(start, stop).tolist() == [[number, -number - 1] for number in range(start, stop)]


def test_frames_that_lie_past_the_end_of_a_clip_are_not_taken_from_its_file(long):
    (table,) = describe(long[[0, 2]], [Pipeline(SuperHistogram(), Sampling(frames="40:50"))], "record")
    assert (table.samples["clip"].tolist(), table.failures) == ([0], {1: "none of its frames is selected"})
