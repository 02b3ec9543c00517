"""Features: what is compared when two patches are."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from patchspark.core.search.kernels.band import band_radius, high_band
from patchspark.errors import InputError
from patchspark.imaging.decode import LUMA_WEIGHTS, to_float
from patchspark.options.search import SearchOptions

MAX_CHANNELS = 16
_AREA_SIDE = 512
_FLAT_CONTRAST = 2 / 255
"""Normalising stops at this root-mean-square contrast, so that it does not magnify noise."""


@dataclass(frozen=True)
class Feature:
    """Maps an image to planes of the same height and width, from which patches are cut."""

    grey: bool = False
    sigma: float | None = None
    """If set, keep only the high band."""
    normalized: bool = False
    function: Callable[[np.ndarray], np.ndarray] | None = None
    name: str = ""

    @classmethod
    def of(cls, options: SearchOptions) -> "Feature":
        name = options.record()["feature"]
        if options.has_own_feature:
            function = options.feature if callable(options.feature) else _load(name)
            return cls(function=function, name=name)
        return cls(
            grey=name.endswith("gray"),
            sigma=None if name in ("rgb", "gray") else options.sigma,
            normalized=name.startswith("normalized"),
            name=name,
        )

    def floor(self, dimensions: int) -> float:
        """The least length that a patch is divided by; zero if patches are not normalised."""
        return _FLAT_CONTRAST * dimensions**0.5 if self.normalized else 0.0

    def prepare(self, pixels: np.ndarray, label: str) -> np.ndarray:
        """The step that needs the whole image: a user's function, whose reach is unknown."""
        if self.function is None:
            return pixels
        try:
            planes = np.atleast_3d(np.asarray(self.function(to_float(pixels).copy()), np.float32))
        except Exception as error:
            raise InputError(f"the feature {self.name} failed on {label}: {error!r}") from error
        fits = planes.ndim == 3 and planes.shape[:2] == pixels.shape[:2]
        if not (fits and 1 <= planes.shape[2] <= MAX_CHANNELS):
            raise InputError(
                f"the feature {self.name} gave shape {planes.shape} for {label}, of shape"
                f" {pixels.shape}: keep the height and width, with 1 to {MAX_CHANNELS} channels"
            )
        if not np.abs(planes).max() < 1e12:
            raise InputError(f"the feature {self.name} gave NaN or huge values for {label}")
        return planes

    def window(self, prepared: np.ndarray, rows: range, cols: range) -> np.ndarray:
        """A rectangle of the planes, float32. A value does not depend on the rectangle."""
        if self.sigma and not self.grey and prepared.dtype == np.uint8:
            return high_band(prepared, self.sigma, rows, cols)
        radius = band_radius(self.sigma) if self.sigma else 0
        top, left = max(rows.start - radius, 0), max(cols.start - radius, 0)
        samples = to_float(prepared[top : rows.stop + radius, left : cols.stop + radius])
        if self.grey:
            red, green, blue = np.moveaxis(samples, 2, 0)
            luma = red * LUMA_WEIGHTS[0] + green * LUMA_WEIGHTS[1] + blue * LUMA_WEIGHTS[2]
            samples = luma[..., None]
        if not self.sigma:
            return np.require(samples, requirements=["C", "W"])
        rows = range(rows.start - top, rows.stop - top)
        return high_band(samples, self.sigma, rows, range(cols.start - left, cols.stop - left))

    def planes(self, pixels: np.ndarray, label: str = "the image") -> np.ndarray:
        """The planes of a whole image."""
        prepared = self.prepare(pixels, label)
        return self.window(prepared, range(pixels.shape[0]), range(pixels.shape[1]))

    def patches(
        self, prepared: np.ndarray, rows: np.ndarray, cols: np.ndarray, size: int
    ) -> np.ndarray:
        """Patches of the planes, computed only around them: (patches, size, size, channels)."""
        channels = 1 if self.grey else prepared.shape[2]
        patches = np.empty((len(rows), size, size, channels), np.float32)
        areas = rows // _AREA_SIDE * prepared.shape[1] + cols // _AREA_SIDE
        for chosen in groups_of(areas):
            down, across = rows[chosen], cols[chosen]
            spans = (range(axis.min(), axis.max() + size) for axis in (down, across))
            planes = self.window(prepared, *spans)
            patches[chosen] = cut_patches(planes, down - down.min(), across - across.min(), size)
        return patches

    def vectors(self, patches: np.ndarray) -> np.ndarray:
        """Patches of the planes, flattened and normalised as corpus patches are."""
        vectors = np.array(patches, np.float32, order="C").reshape(len(patches), -1)
        if self.normalized:
            lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
            vectors /= np.maximum(lengths, self.floor(vectors.shape[1]))
        return vectors


def cut_patches(planes: np.ndarray, rows: np.ndarray, cols: np.ndarray, size: int) -> np.ndarray:
    """Shape (patches, size, size, channels), from their top-left pixels."""
    windows = np.lib.stride_tricks.sliding_window_view(planes, (size, size, planes.shape[2]))
    return windows[rows, cols, 0]


def groups_of(labels: np.ndarray) -> list[np.ndarray]:
    """The indices of each distinct label, by rising label."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []


def _load(name: str) -> Callable[[np.ndarray], np.ndarray]:
    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:  # Importing runs the user's code.
        raise InputError(
            f"cannot load the feature {name}: {error!r}; put its module on PYTHONPATH"
        ) from None
    if not callable(function):
        raise InputError(f"the feature {name} is not a function")
    return function
