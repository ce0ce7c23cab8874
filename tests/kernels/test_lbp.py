import numpy as np
import pytest
from skimage.feature import local_binary_pattern

import dtdask as dt
from dtdask.kernels.changes import change_counts, colour_counts, halve, level_sums
from dtdask.kernels.lbp import Pattern, code_volume, count_codes
from dtdask.kernels.pixels import block_motion, cut_blocks, fingerprints, motion, widen_range
from tests.support import oracles
from tests.support.media import texture

RINGS = [(1, 8), (2, 8), (3, 8), (8, 8), (9, 8), (1.5, 8), (1, 4), (2, 5), (2, 12), (2.5, 16)]


@pytest.mark.parametrize(("radius", "neighbors"), RINGS)
@pytest.mark.parametrize("levels", [3, 256])  # few levels make many ties
def test_codes_equal_the_oracle(radius, neighbors, levels):
    video = np.random.default_rng(levels).integers(0, levels, (2, 61, 83), np.uint8)
    expected = [oracles.lbp(frame, radius, neighbors) for frame in video]
    for pixels in (video, video.astype(np.uint16) * 257, video.astype(np.int64), video / 255):
        np.testing.assert_array_equal(dt.lbp_codes(pixels, radius, neighbors), expected)


@pytest.mark.parametrize(("radius", "threshold"), [(1, 0), (1, 3), (2, 0)])
def test_a_diagonal_is_exact_on_either_side_of_every_tie(radius, threshold):
    """Each small image has one centre, and some sum of the two side pixels with a far pixel that all but cancels it."""
    centre, sides, offset = (each.ravel() for each in np.mgrid[0:256, 0:511, -1:3])
    near = centre if radius == 1 else np.clip(centre - (sides - 2 * centre) // 2, 0, 255)
    rest = (sides - 2 * centre) * (np.sqrt(2) - (radius == 1)) + 2 * (near - centre)
    far = np.clip(centre + 2 * threshold - np.ceil(rest) + offset, 0, 255)
    images = np.zeros((len(centre), 2 * radius + 1, 2 * radius + 1), np.uint8)
    images[:, radius - 1, radius + 1], images[:, radius, radius], images[:, 0, -1] = near, centre, far
    images[:, 0, -2], images[:, 1, -1] = sides // 2, sides - sides // 2
    bits = code_volume(images, Pattern(radius, threshold=threshold)).ravel() >> 1 & 1
    np.testing.assert_array_equal(bits, rest + far - centre >= 2 * threshold - 1e-9)


def test_counts_of_any_shape_are_those_of_the_codes():
    random = np.random.default_rng(0)
    shapes = [*random.integers(5, (9, 12, 45), (60, 3)), (5, 290, 131), (5, 2400, 15), (5, 5, 40_000), (90, 17, 13)]
    for shape in shapes:
        clips = random.integers(0, random.choice([1, 2, 256]), (2, *shape), np.uint8)
        radius, plane = int(random.integers(1, 3)), random.choice(["xy", "xt", "yt"])
        pattern = Pattern(radius, plane=plane, time_radius=radius)
        patches = tuple(random.integers(1, 4, 2).tolist())
        expected = [
            sum(oracles.patch_counts(frame, patches) for frame in code_volume(clip.astype(float), pattern))
            for clip in clips
        ]
        np.testing.assert_array_equal(count_codes(clips, pattern, patches), expected, str(shape))


def test_blocks_are_cut_and_their_motion_is_measured_wherever_they_lie():
    random = np.random.default_rng(0)
    for height, width in ((3, 2), (8, 8), (16, 18), (20, 41)):
        frames = random.integers(0, 256, (4, 21, 50), np.uint8)
        corners = np.array([*random.integers(0, (22 - height, 51 - width), (9, 2)), (21 - height, 50 - width)])
        corners = corners[np.lexsort(corners.T[::-1])]
        blocks = np.array([frames[:, top : top + height, left : left + width] for top, left in corners])
        np.testing.assert_array_equal(cut_blocks(frames, corners, height, width), blocks)
        np.testing.assert_array_equal(block_motion(frames, corners, height, width), motion(blocks))


@pytest.mark.parametrize("name", ["sea.avi", "steam.avi", "parasol.mp4", "torch.mpg"])
@pytest.mark.parametrize("radius", [1, 2, 3])
def test_codes_equal_the_oracle_on_real_footage(footage, name, radius):
    video = dt.open_video(footage / "scenes" / name)[5:8].values
    np.testing.assert_array_equal(dt.lbp_codes(video, radius), [oracles.lbp(frame, radius) for frame in video])


@pytest.mark.parametrize(("radius", "time_radius", "threshold"), [(1, 1, 0), (1, 2, 0), (2, 3, 0), (1, 1, 3)])
def test_planes_through_time_are_plain_lbp_of_slices(radius, time_radius, threshold):
    video = texture(12, 14, 15) // 4
    for plane, axis in (("xt", 1), ("yt", 2)):
        codes = code_volume(video, Pattern(radius, 8, "plain", plane, time_radius, threshold))
        expected = [oracles.lbp(sheet, radius, 8, time_radius, threshold) for sheet in np.moveaxis(video, axis, 0)]
        np.testing.assert_array_equal(np.moveaxis(codes, axis, 0), expected)


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern` to floating-point")
@pytest.mark.parametrize(
    ("mapping", "theirs", "neighbors", "bins"),
    [
        ("plain", "default", 8, 256),
        ("uniform", "nri_uniform", 8, 59),
        ("uniform", "nri_uniform", 24, 555),
        ("rotation-invariant", "ror", 8, 36),
        ("rotation-invariant-uniform", "uniform", 8, 10),
        ("rotation-invariant-uniform", "uniform", 16, 18),
    ],
)
def test_mappings_agree_with_scikit_image(mapping, theirs, neighbors, bins):
    image = texture(4, 150, 150)[0] / 16 + np.random.default_rng(0).random((150, 150))
    expected = local_binary_pattern(image, neighbors, 2, theirs)[2:-2, 2:-2].astype(int)
    if theirs == "ror":
        expected = np.unique(expected, return_inverse=True)[1]
    codes = dt.lbp_codes(image, 2, neighbors, mapping).values[0]
    assert (codes != expected).mean() < 1e-3  # scikit-image rounds its places to five digits
    counts = dt.lbp_histograms(image, 2, (2, 3), neighbors, mapping).values[0]
    np.testing.assert_array_equal(counts, oracles.patch_counts(codes, (2, 3), bins))


@pytest.mark.parametrize("radius", [1, 2, 2.5])
def test_flat_frames_give_255_at_every_level(radius):
    flat = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None, None], (256, 9, 9))
    for video in (flat, flat / 255, (flat / 255).astype(np.float32)):
        assert (dt.lbp_codes(video, radius) == 255).all()


def test_a_ramp_gives_one_code():
    ramp = np.add.outer(np.arange(100), np.arange(120))
    for image in (ramp.astype(np.uint8), ramp.astype(float), ramp / 255):
        assert np.unique(dt.lbp_codes(image, 2)).tolist() == [0b11100011]


def test_a_crop_or_a_shift_of_brightness_changes_no_code():
    video = texture(3) // 8
    codes = dt.lbp_codes(video).values
    np.testing.assert_array_equal(dt.lbp_codes(video[:, 5:, 7:30] + 200), codes[:, 5:, 7:26])


def test_counts_of_many_clips_and_long_runs():
    clips = np.random.default_rng(0).integers(0, 9, (3, 70, 33, 31), np.uint8)
    expected = [sum(oracles.patch_counts(oracles.lbp(frame, 1), (2, 4)) for frame in clip) for clip in clips]
    np.testing.assert_array_equal(count_codes(clips, Pattern(), (2, 4)), expected)


def test_counts_go_on_past_the_emptying_of_their_tallies():
    frames = np.random.default_rng(0).integers(0, 9, (7, 100, 100), np.uint8)
    once = sum(oracles.patch_counts(oracles.lbp(frame, 1), (2, 2)) for frame in frames)
    np.testing.assert_array_equal(count_codes(np.tile(frames, (2, 500, 1, 1)), Pattern(), (2, 2)), [500 * once] * 2)


@pytest.mark.parametrize("settings", [{"radius": 0}, {"neighbors": 3}, {"neighbors": 17}, {"mapping": "riu"}])
def test_impossible_patterns_are_refused(settings):
    with pytest.raises(dt.InputError, match=next(iter(settings))):
        dt.lbp_codes(texture(2), **settings)


def test_limited_range_follows_the_definition_at_every_level():
    levels, gray = np.arange(256, dtype=np.uint8)[None], np.empty((1, 256), np.uint8)
    widen_range(levels, gray)
    np.testing.assert_array_equal(gray, np.floor((levels - 16.0) * 255 / 219 + 0.5).clip(0, 255))


def test_motion_is_the_deviation_of_4x4_means():
    clip = texture(20, 18, 16)
    means = clip[:, :16].reshape(20, 4, 4, 4, 4).mean(axis=(2, 4))
    assert motion(clip[None])[0] == pytest.approx(np.sqrt(means.var(axis=0).mean()), rel=1e-5)


def test_fingerprints_add_over_pieces_and_notice_order():
    clip = texture(10)[None]
    assert fingerprints(clip, 0) == fingerprints(clip[:, :4], 0) + fingerprints(clip[:, 4:], 4)
    assert fingerprints(clip, 0) != fingerprints(clip[:, ::-1].copy(), 0)


def test_changes_and_colours_equal_their_plain_forms():
    clip = texture(9, 13, 11)
    wide = clip.astype(int)
    np.testing.assert_array_equal(
        halve(clip[None])[0], (wide[:, :12, :10].reshape(9, 6, 2, 5, 2).sum(axis=(2, 4)) + 2) // 4
    )

    def size(a, b):
        return np.digitize(np.abs(a - b), [1, 2, 3, 5, 8, 14, 28])

    here = wide[2:-2, :-1, :-1]
    contrast = np.maximum(size(here, wide[2:-2, :-1, 1:]), size(here, wide[2:-2, 1:, :-1]))
    codes = 8 * contrast + size(wide[:-4, :-1, :-1], wide[4:, :-1, :-1])
    np.testing.assert_array_equal(change_counts(clip[None], 4, 2)[0], np.bincount(codes.ravel(), minlength=64))

    mid, long = wide[2:-2], wide[4:] - wide[:-4]
    sums = [mid.size, mid.sum(), (mid**2).sum(), ((wide[3:-1] - mid) ** 2).sum(), (long**2).sum()]
    assert level_sums(clip.reshape(1, 9, 1, -1), 2).ravel().tolist() == [*sums, np.abs(long.sum(axis=(1, 2))).sum()]

    chroma = clip[:, :12].reshape(1, 9, 2, -1).copy()
    tints = np.digitize(chroma[0, 2:-2], [104, 118, 125, 131, 138, 152])
    np.testing.assert_array_equal(
        colour_counts(chroma, 2)[0], np.bincount((7 * tints[:, 0] + tints[:, 1]).ravel(), minlength=49)
    )
