"""A few query patches and their best matches, in context, for a person to look at."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from patchspark.core.search.gather import gather
from patchspark.core.search.matches import Matches, from_place
from patchspark.core.search.queries import Queries, QueryImage
from patchspark.core.search.space import Space
from patchspark.imaging.encode import to_uint8
from patchspark.scan.runner import Runner

_MOST_IMAGES = 6
_MOST_EXAMPLES = 12
_MOST_MATCHES = 7
_BEYOND_EDGE = 128


@dataclass(frozen=True)
class Crop:
    """A patch in the middle of its surroundings."""

    name: str
    row: int
    col: int
    pixels: np.ndarray
    distance: float | None = None


@dataclass(frozen=True)
class Example:
    query: Crop
    matches: list[Crop]


@dataclass(frozen=True)
class ImageExamples:
    label: str
    pixels: np.ndarray
    examples: list[Example]


def context_margin(size: int) -> int:
    return max(10, size)


def context_crops(size: int, pixels: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Squares around patches, 8-bit, grey beyond the image's edges."""
    steps = np.arange(-context_margin(size), size + context_margin(size))
    down, across = (rows[:, None] + steps)[:, :, None], (cols[:, None] + steps)[:, None, :]
    inside = down.clip(0, pixels.shape[0] - 1), across.clip(0, pixels.shape[1] - 1)
    crops = to_uint8(pixels[inside])
    crops[(down != inside[0]) | (across != inside[1])] = _BEYOND_EDGE
    return crops


class ExampleChooser:
    """Picks, from the first few query images, patches of varied contrast that are not flat."""

    def __init__(self, images: Sequence[QueryImage]) -> None:
        self._images = images[:_MOST_IMAGES]
        self._chosen: dict[int, tuple[Queries, Matches]] = {}

    def consider(self, queries: Queries, matches: Matches) -> None:
        count = max(3, _MOST_EXAMPLES // len(self._images))
        for image in set(range(len(self._images))).difference(self._chosen):
            picks = np.flatnonzero(queries.images == image)
            if len(picks) > count:
                ranked = picks[np.argsort(-queries.vectors[picks].std(axis=1), kind="stable")]
                picks = ranked[np.linspace(0, max(count - 1, len(picks) // 3), count).astype(int)]
            if len(picks):
                best = np.s_[picks, :_MOST_MATCHES]
                shown = Matches(matches.distances[best], matches.places[best])
                self._chosen[image] = queries.take(picks), shown

    def fetch(self, runner: Runner, space: Space) -> list[ImageExamples]:
        crop = partial(context_crops, space.options.patch_size)
        places = np.concatenate([m.places[m.found] for _, m in self._chosen.values()])
        crops = gather(runner, space, places, crop) if len(places) else np.empty(0)
        surroundings = dict(zip(places.tolist(), crops, strict=True))

        def match(place: np.ndarray, distance: float) -> Crop:
            image, row, col = map(int, from_place(place))
            source = space.selection.catalog["source"][image].as_py()
            return Crop(source, row, col, surroundings[int(place)], distance)

        shown = []
        for number, (queries, matches) in sorted(self._chosen.items()):
            image = self._images[number].input
            pixels = image.pixels()
            examples = [
                Example(
                    Crop(image.label, int(queries.rows[i]), int(queries.cols[i]), around),
                    list(map(match, matches.places[i, matches.found[i]], matches.distances[i])),
                )
                for i, around in enumerate(crop(pixels, queries.rows, queries.cols))
            ]
            shown.append(ImageExamples(image.label, pixels, examples))
        return shown
