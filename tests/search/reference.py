"""A float64 brute force that shares no code with the product, and a way to run the product."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist

from patchspark.core.search.features import Feature
from patchspark.core.search.fold import SearchFold
from patchspark.core.search.kernels.distance import all_positions, score_pairs
from patchspark.core.search.matches import from_place
from patchspark.core.search.methods.base import Effort
from patchspark.core.search.queries import Queries
from patchspark.corpus.reader import ImageRecord
from patchspark.imaging.encode import encode
from tests.pictures import photo


def edges(pixels):
    """A user's feature, with two channels."""
    return np.stack(np.gradient(pixels.mean(axis=2)), axis=2)


def patches_of(pixels, options):
    """Shape (rows, cols, dimensions)."""
    planes, name, size = pixels / 255, options.feature, options.patch_size
    if name.endswith("gray"):
        planes = planes @ np.array([[0.299], [0.587], [0.114]])
    if name.endswith("edges"):
        planes = edges(planes)
    elif name not in ("rgb", "gray"):
        planes = planes - gaussian_filter(planes, (options.sigma, options.sigma, 0), truncate=4)
    if min(planes.shape[:2]) < size:
        return np.empty((0, 0, size * size * planes.shape[2]))
    windows = sliding_window_view(planes, (size, size, planes.shape[2]))
    vectors = windows.reshape(*windows.shape[:2], -1)
    if name.startswith("normalized"):
        floor = 2 / 255 * vectors.shape[2] ** 0.5
        vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=2, keepdims=True), floor)
    return vectors


def screenshot(seed, height=48, width=64):
    """Flat areas, and one mark repeated many times."""
    random = np.random.default_rng(seed)
    pixels = np.full((height, width, 3), 255, np.uint8)
    pixels[height // 2 :, : width // 2] = (30, 60, 200)
    for col in range(2, width - 4, 7):
        pixels[3:6, col : col + 3] = 0
    pixels[random.integers(height), random.integers(width)] = 128
    return pixels


def noise(seed, height=48, width=64):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def faint(seed, height=48, width=64):
    """Barely any contrast beside a lot, where rounding margins matter most."""
    pixels = 200 + photo(seed, height, width) // 100
    pixels[:6, :6] = noise(seed, 6, 6)[:height, :width]
    return pixels


class EveryPair:
    """Scores everything, with no bound that could go wrong."""

    def __init__(self, vectors):
        self.vectors = vectors

    def search(self, tile, matches, allowance):
        positions = all_positions(tile).astype(np.int64)
        for query in range(len(self.vectors)):
            queries = np.full(len(positions), query)
            score_pairs(tile, positions, self.vectors, queries, matches.table)
        return Effort()


class Case:
    """Some images, some query patches, and every true distance between them."""

    def __init__(self, images, query, options, count=24):
        self.images, self.options = images, options
        wanted = patches_of(query, options)
        random = np.random.default_rng(0)
        rows, cols = (random.integers(side, size=count) for side in wanted.shape[:2])
        feature = Feature.of(options)
        cut = feature.patches(feature.prepare(query, "query"), rows, cols, options.patch_size)
        self.queries = Queries.of_vectors(feature.vectors(cut))
        metric = "cityblock" if options.metric == "l1" else "euclidean"
        self.truth = [
            cdist(wanted[rows, cols], stored.reshape(-1, stored.shape[2]), metric).reshape(
                count, *stored.shape[:2]
            )
            for stored in (patches_of(image, options) for image in images)
        ]

    @classmethod
    def mixed(cls, options, count=32):
        """Photos, a screenshot and an image that is too small, with a query that is part flat."""
        query = photo(9)
        query[:, :24] = 255
        return cls(
            [photo(1), screenshot(2), photo(3, 40, 80), photo(4, 3, 9)], query, options, count
        )

    def best(self):
        """The true top-k distances."""
        per_image = [np.sort(distances.reshape(len(distances), -1)) for distances in self.truth]
        allowed = np.hstack([distances[:, : self.options.per_source] for distances in per_image])
        return np.sort(allowed)[:, : self.options.k]

    def search(self, options=None, order=None, searcher=None, within=None):
        fold = SearchFold(self.queries, options or self.options, self.options.k)
        if searcher:
            fold._searcher = searcher
        found = fold.start(within)
        for number in order or range(len(self.images)):
            height, width, _ = self.images[number].shape
            content = encode(self.images[number])
            found = fold.add(found, ImageRecord(number, "", "", width, height, content))
        return fold.finish(found)

    def check_honest(self, matches):
        """Every match is distinct, in order, and at its true distance."""
        for query, found in enumerate(matches.found):
            distances, places = matches.distances[query, found], matches.places[query, found]
            true = [self.truth[i][query, r, c] for i, r, c in zip(*from_place(places), strict=True)]
            np.testing.assert_allclose(distances, true, atol=1e-4, rtol=0)
            keys = list(zip(distances, places, strict=True))
            assert keys == sorted(keys)
            assert len(set(places)) == len(places)

    def check_exact(self, matches):
        self.check_honest(matches)
        best = self.best()
        assert (matches.found.sum(axis=1) == best.shape[1]).all()
        np.testing.assert_allclose(matches.distances[:, : best.shape[1]], best, atol=1e-4, rtol=0)


def assert_same(first, second):
    np.testing.assert_array_equal(first.places, second.places)
    np.testing.assert_array_equal(first.distances, second.distances)
