"""`model.json`: a study's constants, for `predict`."""

import hashlib
import json
import math
from dataclasses import MISSING, asdict, astuple, fields
from typing import Any

from patchspark.core.study.model import Fit, StudyModel
from patchspark.errors import InputError
from patchspark.options.search import LARGEST_PATCH, SMALLEST_PATCH
from patchspark.storage.location import Location, PathLike
from patchspark.storage.text import read_text

MODEL_FILE = "model.json"
_FORMAT_KEY, _FORMAT = "patchspark_model", 1
_FORMULA = "ssim = 1 - 1 / (a * ln(patches) + b)"


def model_bytes(model: StudyModel) -> bytes:
    record = {_FORMAT_KEY: _FORMAT, "law": _FORMULA, **asdict(model)}
    return json.dumps(record | {"checksum": _checksum(model)}, indent=2).encode()


def _checksum(model: StudyModel) -> str:
    """Of the values, so that an editor's line endings and spacing do not matter."""
    values = json.loads(json.dumps(astuple(model)), parse_int=float)
    return hashlib.sha256(repr(values).encode()).hexdigest()


def read_model(path: PathLike) -> StudyModel:
    """From the file, or from the output folder of a study."""
    file = Location.of(path)
    file = file / MODEL_FILE if file.is_folder() else file
    text = read_text(file)
    try:
        return _model(json.loads(text, parse_int=float))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}; give a study's model.json") from None
    except ValueError as error:
        raise InputError(f"cannot use {file}: {error}") from None


def _model(record: Any) -> StudyModel:
    if not isinstance(record, dict) or _FORMAT_KEY not in record:
        raise ValueError(f"it has no {_FORMAT_KEY!r} key; give a study's model.json")
    if (version := _number(record, _FORMAT_KEY)) > _FORMAT:
        raise ValueError(f"it has format {version:g}, from a newer patchspark; upgrade")
    listed = record.get("fits")
    if not (listed and isinstance(listed, list) and all(isinstance(f, dict) for f in listed)):
        raise ValueError("'fits' must list an object for each patch size")
    fits = sorted(map(_fit, listed), key=lambda fit: fit.patch_size)
    if len({fit.patch_size for fit in fits}) < len(fits):
        raise ValueError("'fits' lists a patch size twice")
    has_low_band = record.get("low_band_ssim") is not None
    model = StudyModel(tuple(fits), _number(record, "low_band_ssim") if has_low_band else None)
    if record.get("checksum") not in (None, _checksum(model)):
        raise ValueError("its values have changed; if you changed them, delete its 'checksum'")
    return model


def _fit(record: dict[str, Any]) -> Fit:
    names = [f.name for f in fields(Fit) if f.default is MISSING or f.name in record]
    values = {name: _number(record, name) for name in names}
    size = values.pop("patch_size")
    if size not in range(SMALLEST_PATCH, LARGEST_PATCH + 1):
        raise ValueError(f"'patch_size' must be whole, {SMALLEST_PATCH} to {LARGEST_PATCH}")
    for name in ("least_patches", "most_patches", "patches_per_image"):
        if values[name] <= 0:
            raise ValueError(f"{name!r} must be above 0, not {values[name]:g}")
    return Fit(int(size), **values)


def _number(record: dict[str, Any], name: str) -> float:
    value = record.get(name)
    if not (isinstance(value, float) and math.isfinite(value)):
        found = f"not {json.dumps(value)}" if name in record else "and is missing"
        raise ValueError(f"{name!r} must be a number, {found}")
    return value
