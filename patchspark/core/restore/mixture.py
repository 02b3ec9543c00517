"""The denoising prior: a mixture of zero-mean Gaussians over clean colour patches.

The model is that of Zoran and Weiss, "From learning models of natural image patches to whole image
restoration" (ICCV 2011). It describes clean photos only, so one prior serves every noise level.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve, eigh

from patchspark.core.restore.noise import Noise, WhiteNoise
from patchspark.core.restore.planes import Floats, Indices
from patchspark.core.restore.sums import ClusterSums
from patchspark.core.search.features import groups_of
from patchspark.imaging.canvas import Canvas, all_patches
from patchspark.imaging.layout import covering, grid

SIDE = 8
WIDTH = SIDE * SIDE * 3
_STEP = 4  # between the patches that are filtered
# A Gaussian is chosen by its own main directions within shared ones. Filtering uses them all.
_RANK, _DIRECTIONS = 16, 48
_BLOCK_ROWS = 96
_BAND_PATCHES = 16_384
# Clean patches are sorted as if they had this much noise: finer distinctions are of no use later.
_SORTING_NOISE = WhiteNoise(15 / 255)
_FLAT = 2 / 255
_PATCHES_PER_COMPONENT = 100  # the fewest in the sample that justify one more Gaussian
_POOLED_PATCHES = 16  # the weight, in patches, of the whole corpus in each covariance
_ITERATIONS = 8
_LIFT = 1e-6


@dataclass(frozen=True, eq=False)
class Mixture:
    """Patch counts shaped (components,) and covariances shaped (components, width, width)."""

    counts: NDArray[np.int64]
    covariances: Floats

    @classmethod
    def from_sums(cls, sums: ClusterSums) -> Self:
        """Turn second moments into Gaussians, dropping any that got no patches."""
        used = sums.counts > 0
        counts, products = sums.counts[used], sums.products()[used]
        # With fewer patches than dimensions a Gaussian would erase whatever it has not seen.
        energy = np.trace(products, axis1=1, axis2=2) / counts
        pooled = products.sum(axis=0) / max(energy @ counts, 1e-12)
        products += _POOLED_PATCHES * energy[:, None, None] * pooled
        products = (products + products.swapaxes(1, 2)) / 2
        return cls(
            counts, (products / (counts + _POOLED_PATCHES)[:, None, None]).astype(np.float32)
        )

    @classmethod
    def from_sample(cls, patches: Floats, components: int) -> Self:
        """Fit at most `components` Gaussians to centred patches, by hard-assignment EM."""
        energy = np.square(patches).mean(axis=1)
        order = np.argsort(energy, kind="stable")
        # Flat patches would claim many Gaussians and need only one.
        flat = min(np.count_nonzero(energy < _FLAT**2), len(patches) // 2)
        patches = patches[order[flat:]]
        components = min(components, 1 + len(patches) // _PATCHES_PER_COMPONENT)
        sums = ClusterSums(components, WIDTH, WIDTH)
        sums.add(np.arange(len(patches)) * components // len(patches), patches)
        for _ in range(_ITERATIONS):
            sorter = cls.from_sums(sums).sorter()
            sums = sorter.empty_sums()
            sorter.learn(sums, patches)
        return cls.from_sums(sums)

    @cached_property
    def grey(self) -> "Mixture":
        """The same mixture over grey patches: the mean of the three channels."""
        blocks = self.covariances.reshape(-1, SIDE * SIDE, 3, SIDE * SIDE, 3)
        return Mixture(self.counts, blocks.mean(axis=(2, 4)))

    @cached_property
    def has_colour(self) -> bool:
        """Whether the corpus showed any variation in colour."""
        total = np.trace(self.covariances, axis1=1, axis2=2) @ self.counts
        grey = 3 * np.trace(self.grey.covariances, axis1=1, axis2=2) @ self.counts
        return bool(total - grey > 1e-4 * total)

    def sorter(self, noise: Noise = _SORTING_NOISE) -> "Sorter":
        """Return the classifier for patches with this noise."""
        # In the directions where photos vary most against the noise, which is white in them.
        pooled = np.tensordot(self.counts / self.counts.sum(), self.covariances, 1)
        basis = eigh(pooled, self._noise_covariance(noise))[1][:, -_DIRECTIONS:].astype(np.float32)
        variances, directions = np.linalg.eigh(basis.T @ self.covariances @ basis)
        variances, directions = variances[:, -_RANK:].clip(0), directions[:, :, -_RANK:]
        gains = np.sqrt(variances / (variances + 1))
        projection = (directions * gains[:, None, :]).transpose(1, 2, 0).reshape(_DIRECTIONS, -1)
        offsets = 2 * np.log(self.counts) - np.log1p(variances).sum(axis=1)
        basis = without_colour(basis.T, self._channels).T
        return Sorter(basis, projection.astype(np.float32), offsets.astype(np.float32))

    def filter_for(self, noise: Noise) -> "PatchFilter":
        """Return the Wiener filters for this noise."""
        covariance = self._noise_covariance(noise)
        identity = np.eye(len(covariance), dtype=np.float32)
        to_noise = np.empty_like(self.covariances)
        for signal, matrix in zip(self.covariances, to_noise, strict=True):
            # The lift keeps rounding from making a nearly singular sum indefinite.
            total = signal + covariance + _LIFT * np.trace(signal) * identity
            matrix[...] = cho_solve(cho_factor(total), covariance, check_finite=False)
        # A patch's mean colour is kept, so it must not count towards the noise.
        by_pixel = to_noise.reshape(len(to_noise), SIDE**2, -1)
        by_pixel -= by_pixel.mean(axis=1, keepdims=True)
        return PatchFilter(self.sorter(noise), to_noise)

    @property
    def _channels(self) -> int:
        return self.covariances.shape[1] // SIDE**2

    def _noise_covariance(self, noise: Noise) -> Floats:
        return noise.covariance(SIDE, self._channels)


@dataclass(frozen=True, eq=False)
class Sorter:
    """Finds each patch's likeliest Gaussian.

    Up to a term that all of them share, twice the log posterior of a Gaussian is its offset plus
    the squared length of the patch in its own columns of the projection.
    """

    basis: Floats
    projection: Floats
    offsets: Floats

    def labels(self, patches: Floats) -> Indices:
        """Return the component of each flattened patch, whatever its mean colour."""
        labels, reduced = np.empty(len(patches), np.intp), patches @ self.basis
        for start in range(0, len(patches), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            projected = (reduced[block] @ self.projection).reshape(-1, _RANK, len(self.offsets))
            scores = np.einsum("nrk,nrk->nk", projected, projected) + self.offsets
            labels[block] = scores.argmax(axis=1)
        return labels

    def empty_sums(self) -> ClusterSums:
        """Return the second moments of no patches."""
        return ClusterSums(len(self.offsets), WIDTH, WIDTH)

    def learn(self, sums: ClusterSums, patches: Floats) -> None:
        """Add centred colour patches to the sums of their components."""
        sums.add(self.labels(patches), patches)


@dataclass(frozen=True, eq=False)
class PatchFilter:
    """Wiener-filters the patches of an image, each under its likeliest Gaussian."""

    sorter: Sorter
    to_noise: Floats
    """For each Gaussian, the matrix that takes a patch to its expected noise."""

    def __call__(self, noisy: Floats, gain: Floats) -> Floats:
        height, width, _ = noisy.shape
        canvas = Canvas(noisy.shape, SIDE)
        rows, columns = grid(covering(height, SIDE, _STEP), covering(width, SIDE, _STEP))
        for start in range(0, len(rows), _BAND_PATCHES):
            band = rows[start : start + _BAND_PATCHES], columns[start : start + _BAND_PATCHES]
            patches = all_patches(noisy, SIDE)[band].reshape(len(band[0]), -1)
            # Stronger noise on a patch is the usual noise on a fainter one.
            labels = self.sorter.labels(
                patches / gain[band[0] + SIDE // 2, band[1] + SIDE // 2, None]
            )
            for members in groups_of(labels):
                patches[members] -= patches[members] @ self.to_noise[labels[members[0]]]
            canvas.add(patches, *band)
        return canvas.image()


def draw_patches(image: Floats, most: int, rng: np.random.Generator) -> Floats:
    """Return up to `most` distinct patches of a colour image, centred and flattened."""
    patches = all_patches(image, SIDE)
    places = patches.shape[0] * patches.shape[1]
    rows, columns = np.divmod(
        rng.choice(places, min(most, places), replace=False), patches.shape[1]
    )
    return without_colour(patches[rows, columns].reshape(-1, WIDTH), 3)


def without_colour(patches: Floats, channels: int) -> Floats:
    """Subtract from each flattened patch its own mean colour."""
    pixels = patches.shape[1] // channels
    spread = np.tile(np.eye(channels, dtype=np.float32), pixels)
    centred: Floats = patches - (patches @ spread.T / pixels) @ spread
    return centred
