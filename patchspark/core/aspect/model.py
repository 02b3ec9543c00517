"""A trained model: `model.safetensors` with what was learned, and `model.json` describing it."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib import resources
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from PIL import Image

from patchspark.core.aspect.group import default_device
from patchspark.core.aspect.networks import build_network
from patchspark.core.aspect.networks.base import RatioNetwork
from patchspark.core.aspect.posterior import Calibration, RatioPrediction, Reading, predict
from patchspark.errors import InputError
from patchspark.options.aspect import AspectNetwork
from patchspark.storage.location import Location, PathLike
from patchspark.storage.output import WEIGHTS_FILE

FORMAT = 3
DESCRIPTION_FILE = "model.json"
_TRAINED_ON = "trained_on"
_FORMAT_1_BLOCKS = 8
_FIRST_FORMAT_WITH_CHECKSUM = 3
_SENSELESS_LOG_RATIO = 100


@dataclass(frozen=True, eq=False)
class Model:
    options: AspectNetwork
    weights: Mapping[str, torch.Tensor]
    trained_on: np.ndarray
    """The `id_keys` of the images that it trained on."""
    calibration: Calibration
    training: Mapping[str, Any]
    """How it was made, for people to read."""

    @classmethod
    def load(cls, folder: PathLike | None = None) -> "Model":
        """The model that `aspect train` wrote to `folder`, or else the built-in one."""
        source: Any = resources.files(__package__) / "default_model"
        if folder is not None:
            source = Location.of(folder)
            source = source.parent if source.name in (WEIGHTS_FILE, DESCRIPTION_FILE) else source
        try:
            return cls._parse(source)
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(
                f"there is no model at {source}: name a folder that `aspect train` wrote"
            ) from None
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            raise InputError(
                f"the model at {source} is damaged, or not from `aspect train`: {error}"
            ) from None

    @classmethod
    def _parse(cls, folder: Any) -> "Model":
        description = json.loads((folder / DESCRIPTION_FILE).read_bytes())
        if (version := description["patchspark_aspect_format"]) > FORMAT:
            raise InputError(f"the model at {folder} has format {version}: upgrade patchspark")
        content = (folder / WEIGHTS_FILE).read_bytes()
        is_checked = version >= _FIRST_FORMAT_WITH_CHECKSUM or "sha256" in description
        if is_checked and description["sha256"] != _checksum(description, content):
            raise ValueError("its two files do not match their checksum; copy both again")
        weights = safetensors.torch.load(content)
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise ValueError("some of its weights are not finite numbers")
        trained_on = weights.pop(_TRAINED_ON).numpy()
        options = AspectNetwork(**description["network"])
        if version == 1 and options.preset == "dinov2":
            options = replace(options, blocks=_FORMAT_1_BLOCKS)
        calibration = Calibration(**description["calibration"])
        return cls(options, weights, trained_on, calibration, description["training"])

    def files(self) -> dict[str, bytes]:
        description: dict[str, Any] = {
            "patchspark_aspect_format": FORMAT,
            "network": asdict(self.options),
            "calibration": asdict(self.calibration),
            "training": self.training,
        }
        tensors = {**self.weights, _TRAINED_ON: torch.from_numpy(self.trained_on)}
        content = safetensors.torch.save(tensors)
        description["sha256"] = _checksum(description, content)
        return {
            WEIGHTS_FILE: content,
            DESCRIPTION_FILE: json.dumps(description, indent=2).encode() + b"\n",
        }

    @cached_property
    def network(self) -> RatioNetwork:
        """Built on first use, ready to predict."""
        with torch.random.fork_rng([]):
            network = build_network(self.options, blank=True)
        try:
            network.load_state_dict(self.weights)
        except RuntimeError:
            raise InputError(
                f"{WEIGHTS_FILE} does not fit the network in {DESCRIPTION_FILE}:"
                " keep the two files of one model together"
            ) from None
        network.finalise(default_device())
        return network

    def prepare(self) -> RatioNetwork:
        """Build the network now: once, before threads share it, and while errors are cheap."""
        return self.network

    def __getstate__(self) -> dict[str, Any]:
        """Each executor builds the network for its own hardware."""
        return {name: value for name, value in vars(self).items() if name != "network"}

    def read(self, square: Image.Image) -> Reading:
        """What the network makes of a squashed picture."""
        reading = self.calibration.reading(*self.network.estimate(square))
        if not abs(reading.log_ratio) + reading.half_width < _SENSELESS_LOG_RATIO:
            raise InputError("the model is damaged: its answers are not ratios")
        return reading

    def predict(self, reading: Reading, ratios: str) -> RatioPrediction:
        """The ratio that the picture had, under a choice of `--ratios`."""
        return predict(reading, ratios, self.calibration.camera_share)

    def has_trained_on(self, image_ids: Iterable[str]) -> np.ndarray:
        return np.isin(id_keys(image_ids), self.trained_on)


def _checksum(description: Mapping[str, Any], weights: bytes) -> str:
    """Of all that decides an answer."""
    settings = json.dumps([description["network"], description["calibration"]], sort_keys=True)
    return hashlib.sha256(settings.encode() + weights).hexdigest()


def id_keys(image_ids: Iterable[str]) -> np.ndarray:
    """The first 60 bits of each id, which tell images apart at an eighth of the size."""
    return np.array([int(image_id[:15], 16) for image_id in image_ids], np.int64)
