"""One image's way from its input to its result. It runs in any process."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from patchspark.core.restore.previews import Preview, preview
from patchspark.core.restore.prior import Prior
from patchspark.core.restore.restorers import Restorer
from patchspark.core.restore.results import RestoredImage
from patchspark.core.restore.scores import score
from patchspark.errors import InputError
from patchspark.imaging.decode import Picture, read_picture
from patchspark.imaging.encode import encode, encode_png
from patchspark.imaging.inputs import InputImage
from patchspark.imaging.profiles import in_srgb
from patchspark.imaging.resave import has_several_frames, png_like
from patchspark.progress import Advance

PICTURED = 24
"""How many images a report shows as well as lists, so that the page stays small."""


@dataclass(frozen=True, eq=False)
class Job:
    number: int
    image: InputImage
    truth: InputImage | None
    name: str
    """Of its result, below the output folder."""
    pixels: int
    """Of its input."""
    content: bytes | None = None
    """Its file, once `loaded`."""

    def loaded(self) -> "Job":
        """With all that a worker needs, so that a cluster need not see the driver's files."""
        origin, truth = self.image.origin, self.truth
        if truth:
            truth = replace(truth, origin=_samples(truth.picture(), truth))
        content = None if isinstance(origin, np.ndarray) else origin.read_bytes()
        return replace(self, truth=truth, content=content)

    def key(self) -> str:
        """Changes with anything about the job that its result depends on."""
        digest = hashlib.sha256(ascii([self.image.label, self.number < PICTURED]).encode())
        for image in filter(None, (self.image, self.truth)):
            if isinstance(array := image.origin, np.ndarray):
                digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
            digest.update(str(image.image_id()).encode())
        return digest.hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class Done:
    number: int
    image: RestoredImage
    preview: Preview | None
    png: bytes | None = None


@dataclass(frozen=True)
class Worker:
    """An engine's task."""

    restorer: Restorer
    prior: Prior
    encodes: bool
    """Whether results are wanted as files, rather than as pixels."""
    cores: int = 1

    def __call__(self, jobs: Sequence[Job], advance: Advance) -> list[Done]:
        return [self._restore(job, advance) for job in jobs]

    def _restore(self, job: Job, advance: Advance) -> Done:
        content, label = job.content, job.image.label
        # In its own profile, so that no colour is clipped and a JPEG's samples are those it stored.
        given = read_picture(content, to_srgb=False) if content else job.image.picture()
        try:
            restored = self.restorer(self.prior, given, content, self.cores, advance)
        except InputError as error:
            raise InputError(f"cannot {self.restorer.verb} {label}: {error}") from None
        height, width = restored.picture.colour.shape[:2]
        image, png = RestoredImage(label, height, width, **restored.findings), None
        if content and has_several_frames(content):
            notice = "it has several pages or frames, and only the first was restored"
            image = replace(image, notice="; ".join(filter(None, (notice, image.notice))))
        if self.encodes:
            samples, own = _samples(restored.picture, job.image), given.profile is not None
            if content:
                png = png_like(content, samples, keep_profile=own)
            else:
                png = (
                    encode_png(restored.picture) if samples.dtype == np.uint16 else encode(samples)
                )
            if not (job.truth or job.number < PICTURED):
                return Done(job.number, image, None, png)
        after = _in_srgb(restored.picture)
        if not self.encodes:
            image = replace(image, pixels=_samples(after, job.image))
        before = self.restorer.baseline(_in_srgb(given))
        truth, factor = job.truth.picture() if job.truth else None, self.restorer.factor
        if truth:
            image = replace(
                image, score=score(truth, after, factor), baseline=score(truth, before, factor)
            )
        shown = preview(before, after, truth) if job.number < PICTURED else None
        return Done(job.number, image, shown, png)


def _in_srgb(picture: Picture) -> Picture:
    if picture.profile is None:
        return picture
    return replace(picture, colour=in_srgb(picture.colour, picture.profile), profile=None)


def _samples(picture: Picture, image: InputImage) -> np.ndarray:
    """One array, shaped as the input's was: alpha last, and no channel axis for plain grey."""
    if picture.alpha is not None:
        return np.dstack([picture.colour, picture.alpha])
    had_axis = isinstance(image.origin, np.ndarray) and image.origin.ndim == 3
    return picture.colour if had_axis or picture.colour.shape[2] == 3 else picture.colour[..., 0]
