"""What people use instead of `audit`: a perceptual hash, and SIFT with RANSAC."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import imagehash
import numpy as np
from audit_cases import read
from PIL import Image, ImageOps

from patchspark.core.search.features import groups_of

_KD_FOREST = {"algorithm": 1, "trees": 4}
_CHECKS = 128
_NEIGHBOURS = 5
_RATIO = 0.85
"""Against the fifth neighbour. Against the second, as for two images, it drops true matches."""


class Claim(NamedTuple):
    """A method's statement that a box of a query came from a source."""

    query: str
    source: str
    box: tuple[float, float, float, float]
    strength: float


def hash_claims(queries: Sequence[Path], sources: Sequence[Path]) -> Iterator[Claim]:
    """The nearest 64-bit DCT hash, of the query as it is or mirrored."""

    def bits(image: Image.Image) -> np.ndarray:
        return imagehash.phash(image).hash.ravel()

    hashes = np.array([bits(read(source)) for source in sources])
    for query in queries:
        image = read(query)
        same = np.max([(hashes == bits(v)).sum(axis=1) for v in (image, ImageOps.mirror(image))], 0)
        box = (0, 0, image.height, image.width)
        yield Claim(query.name, sources[same.argmax()].name, box, float(same.max()))


def sift_claims(queries: Sequence[Path], sources: Sequence[Path]) -> Iterator[Claim]:
    """One FLANN index of the whole corpus, then a similarity for each source and flip."""
    cv2.setNumThreads(1)
    described = [_keypoints(read(source)) for source in sources]
    owners = np.repeat(np.arange(len(sources)), [len(points) for points, _ in described])
    source_points, descriptors = map(np.concatenate, zip(*described, strict=True))
    index = cv2.flann_Index(descriptors, _KD_FOREST)
    for query in queries:
        image = read(query)
        for flipped in (False, True):
            points, wanted = _keypoints(ImageOps.mirror(image) if flipped else image)
            if not len(points):
                continue
            nearest, squares = index.knnSearch(wanted, _NEIGHBOURS, params={"checks": _CHECKS})
            rows, ranks = np.nonzero(squares < _RATIO**2 * squares[:, -1:])
            matched = nearest[rows, ranks]
            for group in groups_of(owners[matched]):
                inliers = _inliers(points[rows[group]], source_points[matched[group]])
                if len(inliers):
                    cols = image.width - inliers[:, 0] if flipped else inliers[:, 0]
                    box = (inliers[:, 1].min(), cols.min(), inliers[:, 1].max(), cols.max())
                    source = sources[owners[matched[group[0]]]]
                    yield Claim(query.name, source.name, tuple(map(float, box)), len(inliers))


def _keypoints(image: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    """Rows of x, y, size and angle, and their RootSIFT descriptors."""
    found, descriptors = cv2.SIFT_create().detectAndCompute(np.asarray(image.convert("L")), None)
    points = np.array([(*p.pt, p.size, p.angle) for p in found], np.float32).reshape(-1, 4)
    if not found:
        return points, np.empty((0, 128), np.float32)
    return points, np.sqrt(descriptors / descriptors.sum(axis=1, keepdims=True))


def _inliers(points: np.ndarray, partners: np.ndarray) -> np.ndarray:
    """The distinct places that RANSAC keeps. It may assume that nothing is turned, as is so."""
    upright = np.abs((points[:, 3] - partners[:, 3] + 180) % 360 - 180) < 25
    points, partners = points[upright], partners[upright]
    if len(points) < 2:
        return points[:0, :2]
    ends = (np.ascontiguousarray(side[:, :2]) for side in (partners, points))
    model, kept = cv2.estimateAffinePartial2D(*ends, ransacReprojThreshold=3)
    if model is None or not model[0, 0] > 5 * abs(model[1, 0]):
        return points[:0, :2]
    sized = np.abs(np.log(points[:, 2] / partners[:, 2] / model[0, 0])) < np.log(1.4)
    return np.unique(points[kept.ravel().astype(bool) & sized, :2].round(), axis=0)
