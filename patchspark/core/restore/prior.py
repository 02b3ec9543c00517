"""A learnt prior with the record of what it came from, and its file."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from tokenize import TokenError
from typing import Any

import numpy as np

from patchspark.core.restore.anchors import MOST_ANCHORS
from patchspark.core.restore.cascade import WEIGHT_STEP, Cascade, Stage, Upscaler
from patchspark.core.restore.mixture import WIDTH, Mixture
from patchspark.core.restore.windows import windows_for
from patchspark.errors import InputError
from patchspark.options.restore import FACTORS
from patchspark.storage.location import Location, PathLike

PRIOR_FORMAT = 2
_MOST_BYTES = 1 << 30  # twice the largest prior that the options allow, unpacked
_DAMAGE = (
    *(ValueError, KeyError, TypeError, EOFError, RuntimeError, OSError, SyntaxError, MemoryError),
    *(zipfile.BadZipFile, zlib.error, TokenError),
)
_TRIANGLE = np.triu_indices(WIDTH)

_Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Prior:
    """What a corpus taught about upscaling by one factor, or about denoising."""

    model: Upscaler | Mixture
    origin: Mapping[str, Any]
    """The corpus, its version, the number and fingerprint of the images, and the settings."""

    @property
    def task(self) -> str:
        """The words of the command that this prior serves."""
        return task_name(self.model.clean.factor if isinstance(self.model, Upscaler) else None)

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 of all that its file holds."""
        return _checksum(self._arrays())

    def save(self, file: PathLike) -> None:
        """Write a NumPy archive of plain arrays, with one JSON record and a checksum."""
        buffer, arrays = io.BytesIO(), self._arrays()
        np.savez_compressed(buffer, sha256=_checksum(arrays), **arrays)
        Location.of(file).write_bytes(buffer.getvalue())

    @classmethod
    def load(cls, file: PathLike) -> "Prior":
        """Read a prior that `save` wrote. No code in the file is run."""
        location = Location.of(file)
        if not location.exists() or location.is_folder():
            raise InputError(f"{location} is not a file: name a prior that --save-prior wrote")
        with location.open() as stream:
            return _read(stream, str(location))

    def _arrays(self) -> dict[str, Any]:
        record = {"patchspark_prior": PRIOR_FORMAT, "origin": dict(self.origin)}
        arrays: dict[str, Any] = {}
        if isinstance(self.model, Upscaler):
            record["factor"] = self.model.clean.factor
            for prefix, cascade in (("", self.model.clean), ("jpeg_", self.model.compressed)):
                record[f"{prefix}stages"] = len(cascade.stages) if cascade else 0
                for number, stage in enumerate(cascade.stages if cascade else ()):
                    arrays[f"{prefix}anchors_{number}"] = stage.anchors
                    arrays[f"{prefix}weights_{number}"] = _packed(stage.weights)
        else:
            arrays = {"counts": self.model.counts, "upper": self.model.covariances[:, *_TRIANGLE]}
        return arrays | {"record": np.array(json.dumps(record))}


@cache
def builtin_prior(factor: int | None) -> Prior:
    """The prior that ships with the package: for upscaling by `factor`, or else for denoising."""
    with (files(__package__) / "builtin" / builtin_name(factor)).open("rb") as stream:
        return _read(stream, f"patchspark's own {builtin_name(factor)}")


def builtin_name(factor: int | None) -> str:
    return f"upscale-{factor}.npz" if factor else "denoise.npz"


def task_name(factor: int | None) -> str:
    """Name upscaling by `factor`, or denoising if there is none."""
    return "denoise" if factor is None else f"upscale --factor {factor}"


def _read(stream: Any, name: str) -> Prior:
    try:
        with np.lib.npyio.NpzFile(stream) as archive:
            assert archive.zip
            if sum(member.file_size for member in archive.zip.infolist()) > _MOST_BYTES:
                raise ValueError("too large")
            record = json.loads(archive["record"].item())
            version = record["patchspark_prior"]
            if version <= PRIOR_FORMAT:
                arrays = _checked(archive, version)
                model = _upscaler(arrays, record) if "factor" in record else _mixture(arrays)
                return Prior(model, dict(record["origin"]))
    except _DAMAGE:
        raise InputError(
            f"{name} is not a patchspark prior, or is damaged: make one with --save-prior"
        ) from None
    raise InputError(f"{name} has format {version}, from a newer patchspark: upgrade")


def _checked(archive: Any, version: int) -> _Arrays:
    arrays = dict(archive)
    # Format 1 has only the zip's own checksums.
    if archive.zip.testzip() if version == 1 else arrays.pop("sha256") != _checksum(arrays):
        raise ValueError("wrong checksum")
    return arrays


def _checksum(arrays: _Arrays) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].dtype.str} {arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _packed(weights: np.ndarray) -> np.ndarray:
    """As 8-bit steps, unless they came from format 1 and lie between them."""
    steps = (weights / WEIGHT_STEP).clip(-127, 127).astype(np.int8)
    return steps if np.array_equal(steps * np.float32(WEIGHT_STEP), weights) else weights


def _upscaler(arrays: _Arrays, record: Mapping[str, Any]) -> Upscaler:
    factor = FACTORS[FACTORS.index(record["factor"])]
    features, keys = windows_for(factor).feature_count, windows_for(factor).key_count

    def stage(prefix: str, number: int) -> Stage:
        anchors, weights = (arrays[f"{prefix}{part}_{number}"] for part in ("anchors", "weights"))
        if weights.dtype == np.int8:
            weights = weights * np.float32(WEIGHT_STEP)
        rows = min(len(anchors), MOST_ANCHORS)
        return Stage(_table(anchors, rows, keys), _table(weights, rows, features, features))

    clean, compressed = (
        Cascade(factor, tuple(stage(prefix, number) for number in range(count)))
        for prefix, count in (("", record["stages"]), ("jpeg_", record.get("jpeg_stages", 0)))
    )
    return Upscaler(clean, compressed if compressed.stages else None)


def _mixture(arrays: _Arrays) -> Mixture:
    counts = arrays["counts"].ravel()
    if "upper" in arrays:
        upper = _table(arrays["upper"], len(counts), len(_TRIANGLE[0]))
        covariances = np.empty((len(counts), WIDTH, WIDTH), np.float32)
        covariances[:, *_TRIANGLE] = covariances[:, *_TRIANGLE[::-1]] = upper
        return Mixture(counts, covariances)
    return Mixture(counts, _table(arrays["covariances"], len(counts), WIDTH, WIDTH))


def _table(array: np.ndarray, *shape: int) -> np.ndarray:
    """Check an array before compiled code, which checks no bounds, is given it."""
    if array.shape != shape or array.dtype != np.float32 or not np.isfinite(array).all():
        raise ValueError(f"not finite float32 of shape {shape}")
    if not array.size:
        raise ValueError("empty")
    return array
