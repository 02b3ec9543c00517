"""The images that a user names: files, folders or arrays."""

import hashlib
import os
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from patchspark.errors import InputError
from patchspark.imaging.decode import Picture, read_picture
from patchspark.imaging.header import UnreadableImageError
from patchspark.imaging.recognise import is_image
from patchspark.storage.location import Location, PathLike
from patchspark.storage.text import printable
from patchspark.storage.walk import walk

ImageLike = PathLike | np.ndarray
ImagesLike = ImageLike | Sequence[ImageLike]


@dataclass(frozen=True, eq=False)
class InputImage:
    """One input, not yet decoded."""

    label: str
    """What results call it: the path as it was typed, or `array-N`."""
    relative: str
    """Its path below the folder that was given; for a file that was given, its name."""
    origin: Location | np.ndarray

    def picture(self) -> Picture:
        if isinstance(self.origin, np.ndarray):
            return _array_picture(self.origin, self.label)
        try:
            return read_picture(self.origin.read_bytes())
        except (UnreadableImageError, OSError) as error:
            raise InputError(f"cannot read {self.label}: {error}") from None

    def pixels(self) -> np.ndarray:
        """As `decode` gives them; a float array stays float."""
        return self.picture().on_white()

    def image_id(self) -> str | None:
        """The id that the same bytes have in a corpus. An array has none."""
        if isinstance(self.origin, np.ndarray):
            return None
        return hashlib.sha256(self.origin.read_bytes()).hexdigest()


def list_inputs(images: ImagesLike) -> list[InputImage]:
    """Expand folders, in name order. A file that is named twice is listed once."""
    given = [images] if isinstance(images, str | os.PathLike | Location | np.ndarray) else images
    if not isinstance(given, Iterable):
        raise InputError(f"images are paths or NumPy arrays, not {type(images).__name__}")
    listed: dict[object, InputImage] = {}
    for number, item in enumerate(given):
        if isinstance(item, np.ndarray):
            listed[number] = InputImage(f"array-{number}", f"array-{number}", item)
        else:
            for image in _files(item):
                listed.setdefault(image.origin, image)
    if not listed:
        raise InputError("no image was given: name a file or a folder")
    return list(listed.values())


def one_input(image: ImageLike) -> InputImage:
    listed = list_inputs(image)
    if len(listed) > 1:
        raise InputError(f"this takes one image, and {image} holds {len(listed):,}: name one")
    return listed[0]


def input_files(images: Sequence[InputImage]) -> list[Location]:
    return [image.origin for image in images if isinstance(image.origin, Location)]


def output_names(images: Sequence[InputImage], suffix: str | None = None) -> list[str]:
    """A distinct relative path for each input, with `suffix` in place of its extension.

    Names that would collide, also on a disk that ignores case, first keep their own extension,
    then gain their folder's name, then a number.
    """

    def candidates(number: int, image: InputImage) -> list[str]:
        stem, extension = posixpath.splitext(image.relative)
        folder = posixpath.basename(str(image.origin).removesuffix(image.relative).rstrip("/"))
        short, full = stem + (suffix or extension), image.relative + (suffix or "")
        nested = [posixpath.join(folder, name) for name in (short, full)]
        return [short, full, *nested, posixpath.join(f"input-{number}", full)]

    choices = [candidates(number, image) for number, image in enumerate(images)]
    names: dict[int, str] = {}
    for level in range(len(choices[0])):
        wanted = {n: options[level] for n, options in enumerate(choices) if n not in names}
        uses = Counter(name.casefold() for name in [*names.values(), *wanted.values()])
        uses.update({str(folder) for name in uses for folder in PurePosixPath(name).parents})
        names |= {number: name for number, name in wanted.items() if uses[name.casefold()] == 1}
    return [names[number] for number in range(len(images))]


def _files(path: PathLike) -> Iterator[InputImage]:
    location, typed = Location.of(path), printable(str(path))
    if not location.exists():
        raise InputError(f"{typed} does not exist: check the path")
    if not location.is_folder():
        yield InputImage(typed, location.name, location)
        return
    found = [file for file in walk(location) if _holds_image(file.location)]
    if not found:
        raise InputError(f"{typed} holds no images: name a folder of photos")
    for file in found:
        label = posixpath.join(typed, printable(file.relative))
        yield InputImage(label, file.relative, file.location)


def _holds_image(file: Location) -> bool:
    def read(size: int) -> bytes:
        if not file.filesystem.isfile(file.path):
            return b""
        with file.open() as stream:
            return stream.read(size)

    return is_image(file.path, read)


def _array_picture(array: np.ndarray, label: str) -> Picture:
    samples = np.atleast_3d(array)
    if array.ndim not in (2, 3) or samples.shape[2] > 4 or not array.size:
        raise InputError(f"{label} has shape {array.shape}: give (height, width[, 1 to 4])")
    if array.dtype not in (np.uint8, np.uint16) and array.dtype.kind != "f":
        raise InputError(f"{label} is {array.dtype}: give uint8, uint16, or floats in [0, 1]")
    # Floats may stray past [0, 1], as noise does, but not so far that they must be 0 to 255.
    if array.dtype.kind == "f" and not np.abs(array).max() <= 4:
        raise InputError(f"{label} has values far outside [0, 1], or NaN: scale it to [0, 1]")
    if samples.shape[2] in (2, 4):
        return Picture(samples[..., :-1], samples[..., -1], "array")
    return Picture(samples, None, "array")
