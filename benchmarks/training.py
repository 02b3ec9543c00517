"""What the scripts that train the built-in networks share."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

from patchspark.core.restore import networks

HEADS, VALUES = 4, 24

Examples = dict[str, np.ndarray]


class Workshop:
    """The command line's folders of photos, and the folder in which examples are kept."""

    def __init__(self, description: str | None) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("photos", type=Path, nargs="+", help="folders of ordinary JPEG photos")
        parser.add_argument("--work", type=Path, required=True, help="keeps the examples")
        arguments = parser.parse_args()
        self._folders = [sorted(folder.rglob("*.jpg")) for folder in arguments.photos]
        self._work = arguments.work

    def photo(self, rng: np.random.Generator, least_side: int) -> Image.Image:
        """Each folder is as likely as any other."""
        while True:
            files = self._folders[rng.integers(len(self._folders))]
            photo = Image.open(files[rng.integers(len(files))])
            if min(photo.size) >= least_side:
                return photo.convert("RGB")

    def examples(self, name: str, count: int, make: Callable[[], Examples]) -> Examples:
        """Stack `count` examples, unless an earlier run has."""
        kept = self._work / f"{name}-{count}.npz"
        if not kept.exists():
            rows = [make() for _ in range(count)]
            self._work.mkdir(parents=True, exist_ok=True)
            np.savez(kept, **{key: np.stack([row[key] for row in rows]) for key in rows[0]})
        return dict(np.load(kept))


class Attention(nn.Module):
    """The network that `networks.attend` runs."""

    def __init__(self, features: int, answers: int, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(features, width), nn.Linear(width, width)
        self.attend, self.value = nn.Linear(width, HEADS), nn.Linear(width, VALUES)
        self.gather = nn.Linear(HEADS * (VALUES + features), 2 * width)
        self.answer = nn.Linear(2 * width, answers)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        encoded = self.second(self.first(rows).relu()).relu()
        pooled = self.attend(encoded).softmax(1).mT @ torch.cat([self.value(encoded), rows], 2)
        return self.answer(self.gather(pooled.flatten(1)).relu())

    def fit(self, loss: Callable[[], torch.Tensor], steps: int) -> None:
        """`loss` draws a new batch at each call."""
        optimiser = torch.optim.AdamW(self.parameters(), weight_decay=0.1, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)
        for _ in range(steps):
            optimiser.zero_grad()
            loss().backward()
            nn.utils.clip_grad_norm_(self.parameters(), 1)
            optimiser.step()
            schedule.step()


def ship(name: str, network: nn.Module, dtype: type = np.float32) -> None:
    """Replace the package's weights."""
    weights = {key: values.numpy().astype(dtype) for key, values in network.state_dict().items()}
    np.savez(Path(networks.__file__).parent / "builtin" / f"{name}.npz", **weights)
