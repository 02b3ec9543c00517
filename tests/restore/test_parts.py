"""The numerical parts, each against an independent reference."""

import pickle

import numpy as np
import pytest
from scipy.ndimage import correlate, gaussian_filter
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal, truncnorm

from patchspark.core.restore import networks
from patchspark.core.restore.anchors import nearest_anchor
from patchspark.core.restore.clipping import surviving_variance, unclip_mean, unclip_samples
from patchspark.core.restore.groups import Grouping, refine
from patchspark.core.restore.mixture import WIDTH, Mixture, without_colour
from patchspark.core.restore.noise import CameraNoise, WhiteNoise
from patchspark.core.restore.sums import ClusterSums
from patchspark.core.restore.windows import Described, as_rows, windows_for
from patchspark.imaging.canvas import Canvas, all_patches
from patchspark.imaging.layout import covering, grid


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_sums_are_the_normal_equations_however_they_are_split(random):
    rows, labels = random.uniform(-3, 3, (500, 6)).astype(np.float32), random.integers(3, size=500)
    whole, first, second = (ClusterSums(4, 2, 6) for _ in range(3))
    whole.add(labels, rows)
    first.add(labels[:123], rows[:123, :2], rows[:123, 2:])
    second.add(labels[123:], rows[123:])
    merged = pickle.loads(pickle.dumps(second)).merge(first)

    expected = np.einsum("nk,ni,nj->kij", np.eye(4)[labels], rows[:, :2], rows)
    np.testing.assert_allclose(whole.products(), expected, atol=0.01)
    np.testing.assert_array_equal(merged.products(), whole.products())
    assert merged.counts.tolist() == [*np.bincount(labels), 0]


@pytest.mark.parametrize("count", [1, 7, 4096])
def test_the_nearest_anchor_is_the_one_that_scipy_finds(count, random):
    keys, anchors = (random.integers(-100, 100, (n, 9)).astype("f4") / 256 for n in (300, count))
    distances = cdist(keys, anchors)
    chosen = distances[np.arange(300), nearest_anchor(keys, anchors)]
    np.testing.assert_allclose(chosen, distances.min(axis=1), atol=1e-4)


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_a_window_is_described_alike_in_all_sixteen_poses(factor, random):
    window = random.random((3 * factor, 3 * factor), np.float32)
    windows, poses = windows_for(factor), set()
    expected = windows.describe(window)
    for mirrored in (window, window.T, 1 - window, 1 - window.T):
        for turns in range(4):
            described = windows.describe(np.rot90(mirrored, turns))
            np.testing.assert_allclose(described.features[4], expected.features[4], atol=1e-5)
            np.testing.assert_allclose(described.keys[4], expected.keys[4], atol=1e-5)
            poses.add(described.poses[4])
    assert len(poses) == 16


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_blending_the_targets_gives_the_detail_back(factor, random):
    detail = gaussian_filter(random.normal(size=(36, 48)), factor / 2).astype(np.float32)
    windows = windows_for(factor)
    poses = random.integers(16, size=detail.size // factor**2).astype(np.uint8)
    described = Described(windows.targets(detail, poses), None, poses)
    identity = as_rows(np.eye(windows.feature_count)[None])
    blended = windows.predict(described, np.zeros(len(poses), int), identity, detail.shape)
    inner = np.s_[factor:-factor, factor:-factor]
    np.testing.assert_allclose(blended[inner], detail[inner], atol=0.02 * np.abs(detail).max())


def test_an_image_survives_being_cut_into_patches_and_averaged(random):
    image = random.random((17, 23, 3), np.float32)
    places = grid(covering(17, 5, 4), covering(23, 5, 4))
    canvas = Canvas(image.shape, 5)
    canvas.add(all_patches(image, 5)[places], *places)
    np.testing.assert_allclose(canvas.image(), image, atol=1e-6)


def test_patches_are_sorted_into_their_likeliest_gaussian(random):
    shapes = random.normal(0, 0.01, (3, WIDTH, 10)) * np.array([1, 2, 3])[:, None, None]
    shapes = np.stack([without_colour(shape.T, 3).T for shape in shapes])
    covariances, counts = shapes @ shapes.transpose(0, 2, 1), np.array([10, 200, 30])
    signals = np.einsum("kwr,nr->nkw", shapes, random.normal(size=(60, 10))).reshape(-1, WIDTH)
    patches = (signals + random.normal(0, 0.2, signals.shape)).astype(np.float32)
    posteriors = [
        np.log(count) + multivariate_normal(cov=covariance + 0.04 * np.eye(WIDTH)).logpdf(patches)
        for count, covariance in zip(counts, covariances, strict=True)
    ]
    labels = Mixture(counts, covariances.astype(np.float32)).sorter(WhiteNoise(0.2)).labels(patches)
    np.testing.assert_array_equal(labels, np.argmax(posteriors, axis=0))
    assert len(set(labels)) == 3


@pytest.mark.parametrize(("side", "size", "channels"), [(4, 48, 3), (6, 64, 3), (5, 16, 1)])
def test_groups_are_filtered_as_the_textbook_wiener_filter_would(side, size, channels, random):
    noisy, guide = random.random((2, 17, 19, channels), np.float32)
    places = grid(np.arange(18 - side), np.arange(20 - side))
    observed, clean = (
        all_patches(p, side)[places].reshape(len(places[0]), -1) for p in (noisy, guide)
    )
    canvas = Canvas(noisy.shape, side)
    for row, column in zip(*grid(covering(17, side, 3), covering(19, side, 3)), strict=True):
        group = cdist(clean[[row * (20 - side) + column]], clean)[0].argsort()[:size]
        covariance = np.cov(clean[group].T, bias=True)
        mean = 0.8 * clean[group].mean(axis=0) + 0.2 * observed[group].mean(axis=0)
        gain = covariance @ np.linalg.inv(covariance + 0.09 * np.eye(len(mean)))
        filtered = mean + (observed[group] - mean) @ gain.T
        canvas.add(filtered.astype(np.float32), places[0][group], places[1][group])
    grouping = Grouping(side, step=3, size=size, strength=1, enough=10**6)
    refined = refine(noisy, guide, np.full((17, 19), 0.09), grouping)
    np.testing.assert_allclose(refined, canvas.image(), atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (70, 9), (3, 600)])
def test_a_convolution_is_scipys_correlation(shape, monkeypatch, random):
    image, kernels = random.random((*shape, 3), np.float32), random.random((4, 3, 3, 3), np.float32)
    monkeypatch.setattr(networks, "_weights", lambda name: {"a.weight": kernels.reshape(4, -1)})
    expected = [correlate(image, kernel, mode="constant")[..., 1] for kernel in kernels]
    np.testing.assert_allclose(networks.convolution("", "a", image), np.dstack(expected), 1e-5)


def test_camera_noise_has_the_covariance_of_white_noise_through_its_filter(random):
    spectrum = np.geomspace([0.05, 0.04, 0.03], [0.01, 0.002, 0.002], 7).T.astype(np.float32)
    noise = CameraNoise(spectrum, np.ones(7))
    white = random.standard_normal((400, 400, 3), np.float32)
    field = noise.unwhiten(white)
    measured = np.cov(all_patches(field, 3).reshape(-1, 27).T)
    np.testing.assert_allclose(noise.covariance(3, 3), measured, atol=0.04 * measured.max())
    np.testing.assert_allclose(noise.whiten(field), white, atol=1e-3)


def test_the_model_of_clipping_agrees_with_simulation(random):
    levels = np.array([0.01, 0.1, 0.5, 0.95])
    samples = (levels + random.normal(0, 0.1, (200_000, 4))).clip(0, 1)
    means = samples.mean(axis=0)
    np.testing.assert_allclose(unclip_mean(means, 0.1), levels, atol=1e-3)
    np.testing.assert_allclose(
        surviving_variance(means, 0.1), samples.var(axis=0) / 0.01, atol=0.01
    )


def test_a_clipped_sample_becomes_the_mean_of_its_tail():
    samples, estimate = np.float32([0, 0.5, 1]), np.float32([0.05, 0.4, 0.8])
    expected = [truncnorm.mean(-np.inf, -0.5, 0.05, 0.1), 0.5, truncnorm.mean(2, np.inf, 0.8, 0.1)]
    np.testing.assert_allclose(unclip_samples(samples, estimate, 0.1), expected, atol=1e-5)
