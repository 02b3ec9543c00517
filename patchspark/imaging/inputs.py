"""The images that a user names: files, folders, arrays or PIL images."""

import hashlib
import io
import logging
import os
import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, TypeVar

import numpy as np
from PIL import Image, ImageOps

from patchspark.errors import InputError
from patchspark.imaging.decode import Picture, read_picture
from patchspark.imaging.header import UnreadableImageError
from patchspark.imaging.recognise import is_image
from patchspark.storage.location import Location, PathLike
from patchspark.storage.text import printable
from patchspark.storage.walk import walk

logger = logging.getLogger(__name__)

ImageLike = PathLike | np.ndarray | Image.Image
ImagesLike = ImageLike | Iterable[ImageLike]
Read = TypeVar("Read")

_MOST_LISTED_FAILURES = 1000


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


class Failures:
    """The inputs that a verb had to leave out. One bad file must not cost a folder its results."""

    def __init__(self) -> None:
        self.listed: list[dict[str, str]] = []

    def readable(
        self, inputs: Iterable[InputImage], read: Callable[[InputImage], Read]
    ) -> Iterator[tuple[InputImage, Read]]:
        """Each input with what `read` makes of it. If it refuses them all, that is an error."""
        errors: list[tuple[InputImage, InputError]] = []
        has_one = False
        for image in inputs:
            try:
                value = read(image)
            except InputError as error:
                errors.append((image, InputError(*error.args)))  # Without the frames' pixels.
                continue
            has_one = True
            yield image, value
        if errors and not has_one:
            others = f" (and the other {len(errors) - 1:,} failed too)" if errors[1:] else ""
            raise InputError(f"{errors[0][1]}{others}")
        for image, reason in errors:
            self.add(image, reason)

    def add(self, image: InputImage, reason: object) -> None:
        logger.warning("Skipped: %s", reason)
        self.listed.append({"source": image.label, "reason": str(reason)})

    @property
    def summary(self) -> dict[str, Any]:
        return {"failed": len(self.listed), "failures": self.listed[:_MOST_LISTED_FAILURES]}


def list_inputs(images: ImagesLike) -> list[InputImage]:
    """Expand folders, in name order. A file that is named twice is listed once."""
    listed: dict[object, InputImage] = {}
    for number, item in enumerate(_items(images)):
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


def _items(images: ImagesLike) -> Iterator[PathLike | np.ndarray]:
    """An array of four dimensions is a batch of images."""
    if isinstance(images, Image.Image):
        yield _pil_array(images)
    elif isinstance(images, str | os.PathLike | Location):
        yield images
    elif isinstance(images, np.ndarray) and images.dtype.kind not in "OU":
        yield from images if images.ndim == 4 else [images]
    elif getattr(images, "ndim", 0) > 1 or isinstance(images, bytes | dict):
        raise _wrong_kind(images)
    elif isinstance(images, Iterable):
        for item in images:
            yield from _items(item)
    else:
        raise _wrong_kind(images)


def _wrong_kind(value: object) -> InputError:
    return InputError(f"images are paths, NumPy arrays or PIL images, not {type(value).__name__}")


def _pil_array(image: Image.Image) -> np.ndarray:
    """Through the one decoder, so that it gives what the file that it came from would."""
    stream, profile = io.BytesIO(), image.info.get("icc_profile")
    try:
        upright = ImageOps.exif_transpose(image)
        if upright.has_transparency_data and upright.mode not in ("LA", "RGBA"):
            upright = upright.convert("LA" if upright.mode in ("1", "L") else "RGBA")
        elif upright.mode in ("HSV", "YCbCr", "RGBX"):
            upright = upright.convert("RGB")
        upright.save(stream, "TIFF", compression="raw", icc_profile=profile)
        picture = read_picture(stream.getvalue())
    except (UnreadableImageError, OSError, ValueError) as error:
        raise InputError(f"cannot read the PIL image: {error}") from None
    return picture.colour if picture.alpha is None else np.dstack([picture.colour, picture.alpha])


def _files(path: PathLike) -> Iterator[InputImage]:
    location, typed = Location.of(path), printable(str(path))
    if not location.exists():
        raise InputError(f"{typed} does not exist: check the path")
    if not location.is_folder():
        yield InputImage(typed, location.name, location)
        return
    found = [file for file in walk(location) if _holds_image(file.location, file.relative)]
    if not found:
        raise InputError(f"{typed} holds no images: name a folder of photos")
    for file in found:
        label = posixpath.join(typed, printable(file.relative))
        yield InputImage(label, file.relative, file.location)


def _holds_image(file: Location, name: str) -> bool:
    def read(size: int) -> bytes:
        if not file.filesystem.isfile(file.path):
            return b""
        with suppress(OSError), file.open() as stream:
            return stream.read(size)
        return b""  # It is judged by its name, and fails when it is read.

    return is_image(name, read)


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
