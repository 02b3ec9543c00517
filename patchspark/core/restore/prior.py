"""A learnt prior with the record of what it came from, and its file."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from patchspark.core.restore.cascade import Cascade, Stage
from patchspark.core.restore.mixture import WIDTH, Mixture
from patchspark.core.restore.windows import windows_for
from patchspark.errors import InputError
from patchspark.options.restore import FACTORS
from patchspark.storage.location import Location, PathLike

PRIOR_FORMAT = 1
_DAMAGE = (ValueError, KeyError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True, eq=False)
class Prior:
    """What a corpus taught about upscaling by one factor, or about denoising."""

    model: Cascade | Mixture
    origin: Mapping[str, Any]
    """The corpus, its version, the number and fingerprint of the images, and the settings."""

    @property
    def task(self) -> str:
        """The words of the command that this prior serves."""
        return task_name(self.model.factor if isinstance(self.model, Cascade) else None)

    def save(self, file: PathLike) -> None:
        """Write a NumPy archive of plain arrays and one JSON record."""
        record = {"patchspark_prior": PRIOR_FORMAT, "origin": dict(self.origin)}
        arrays: dict[str, Any] = {}
        if isinstance(self.model, Cascade):
            record |= {"factor": self.model.factor, "stages": len(self.model.stages)}
            for number, stage in enumerate(self.model.stages):
                arrays |= {f"anchors_{number}": stage.anchors, f"weights_{number}": stage.weights}
        else:
            arrays = {"counts": self.model.counts, "covariances": self.model.covariances}
        buffer = io.BytesIO()
        np.savez_compressed(buffer, record=json.dumps(record), **arrays)
        Location.of(file).write_bytes(buffer.getvalue())

    @classmethod
    def load(cls, file: PathLike) -> "Prior":
        """Read a prior that `save` wrote. No code in the file is run."""
        location = Location.of(file)
        if not location.exists() or location.is_folder():
            raise InputError(f"{location} is not a file: name a prior that --save-prior wrote")
        try:
            with location.open() as stream, np.lib.npyio.NpzFile(stream) as archive:
                record = json.loads(archive["record"].item())
                version = record["patchspark_prior"]
                if version <= PRIOR_FORMAT:
                    model = _cascade(archive, record) if "factor" in record else _mixture(archive)
                    return cls(model, dict(record["origin"]))
        except _DAMAGE:
            raise InputError(
                f"{location} is not a patchspark prior, or is damaged: make one with --save-prior"
            ) from None
        raise InputError(f"{location} has format {version}, from a newer patchspark: upgrade")


def task_name(factor: int | None) -> str:
    """Name upscaling by `factor`, or denoising if there is none."""
    return "denoise" if factor is None else f"upscale --factor {factor}"


def _cascade(archive: Mapping[str, np.ndarray], record: Mapping[str, Any]) -> Cascade:
    factor = FACTORS[FACTORS.index(record["factor"])]
    features, keys = windows_for(factor).feature_count, windows_for(factor).key_count
    stages = []
    for number in range(record["stages"]):
        anchors = _table(archive[f"anchors_{number}"], keys)
        weights = _table(archive[f"weights_{number}"], features, features, rows=len(anchors))
        stages.append(Stage(anchors, weights))
    return Cascade(factor, tuple(stages))


def _mixture(archive: Mapping[str, np.ndarray]) -> Mixture:
    covariances = _table(archive["covariances"], WIDTH, WIDTH)
    return Mixture(archive["counts"].reshape(len(covariances)), covariances)


def _table(array: np.ndarray, *row_shape: int, rows: int | None = None) -> np.ndarray:
    """Check an array before compiled code, which checks no bounds, is given it."""
    wanted = (rows or max(len(array), 1), *row_shape)
    if array.shape != wanted or array.dtype != np.float32 or not np.isfinite(array).all():
        raise ValueError(f"not finite float32 of shape {wanted}")
    return array
