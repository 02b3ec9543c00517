"""Exact Euclidean search on a GPU: the card sieves a batch of tiles, and the CPU scores the rest.

Features and final distances come from the same routines as without a GPU, so matches have the same
bits. Threads share one searcher; each has a stream, so one's upload overlaps another's kernel.
"""

import math
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import torch
import triton

from patchspark.core.search.features import Feature
from patchspark.core.search.kernels.distance import UNIT_ROUNDOFF, Tile, score_pairs, scoring_slack
from patchspark.core.search.kernels.planar import split_channels
from patchspark.core.search.kernels.repeats import contenders
from patchspark.core.search.kernels.sieve import LARGEST, MOST_CENTRED, SPAN, sieve
from patchspark.core.search.matches import Matches
from patchspark.core.search.methods.base import Allowance, Effort
from patchspark.errors import PatchsparkError
from patchspark.jit.system import now, round_up
from patchspark.options.search import SearchOptions

_MOST_VERDICTS = 1 << 25
"""Bytes for the verdicts on pairs."""

_FEWEST_PAIRS, _MOST_PAIRS = 1 << 16, 1 << 22
"""Between these lies the number of pairs that are scored before the thresholds are renewed."""

_HEADROOM = 16
"""How many times larger than any query's a patch's samples may be before they are cut."""

_LAUNCH = threading.Lock()
"""So that threads do not compile the kernel side by side."""


class SieveShape(NamedTuple):
    """How the kernel cuts up its work: see `sieve`."""

    M: int
    N: int
    K: int
    PARTS: int
    HELD: int
    num_warps: int = 4
    num_stages: int = 2

    @classmethod
    def of(cls, dimensions: int, shared_bytes: int) -> "SieveShape":
        """For a card with this much shared memory for a program."""
        slots = max(16, 1 << (dimensions - 1).bit_length())
        if shared_bytes < 200_000:
            slots = min(slots, 128)
            return cls(64, 64, slots, math.ceil(dimensions / slots), 1, num_stages=1)
        if slots <= 256:
            return cls(128 if slots <= 128 else 64, 64, slots, 1, 1)
        if slots == 512:
            return cls(64, 64, 256, 2, 2)
        return cls(64, 128, 64, math.ceil(dimensions / 64), 1)


class _Batch:
    """Tiles end to end on the device. A patch is known by its top-left pixel there."""

    def __init__(self, tiles: Sequence[Tile], device: str) -> None:
        self.tiles, self._device, channels = tiles, device, tiles[0].planes.shape[2]
        spans = [math.ceil(tile.planes.size / channels / SPAN.value) for tile in tiles]
        self.starts = np.cumsum([0, *spans]) * SPAN.value
        shape = (int(self.starts[-1]), channels)
        staged = torch.empty(shape, dtype=torch.float32, pin_memory=device == "cuda")
        is_corner = np.zeros(len(staged), bool)
        for number, tile in enumerate(tiles):
            self._area(staged.numpy(), number)[:] = tile.planes
            self._area(is_corner, number)[: tile.rows, : tile.cols] = True
        self.planes = staged.to(device, non_blocking=True)
        strides = np.repeat([channels * tile.planes.shape[1] for tile in tiles], spans)
        self.strides = torch.from_numpy(strides.astype(np.int32)).to(device)
        self.pixels = torch.from_numpy(is_corner).to(device).nonzero()[:, 0]

    def _area(self, by_pixel: np.ndarray, number: int) -> np.ndarray:
        (height, width, _), start = self.tiles[number].planes.shape, self.starts[number]
        return by_pixel[start : start + height * width].reshape(height, width, *by_pixel.shape[1:])

    def without_repeats(self, pixels: torch.Tensor, k: int) -> torch.Tensor:
        """Less the patches of flat areas and repeated marks, which would all tie."""
        kept = np.zeros(self.starts[-1], bool)
        for number, tile in enumerate(self.tiles):
            positions = contenders(tile, split_channels(tile)[1], k)
            self._area(kept, number)[np.divmod(positions, tile.pitch)] = True
        return pixels[torch.from_numpy(kept).to(self._device)[pixels]]


class GpuSearcher:
    """Raises if the card, or the kernel on it, does not work."""

    def __init__(self, vectors: np.ndarray, options: SearchOptions) -> None:
        self._device, shared_bytes = _find_device()
        self._vectors, self._size, self._eps = vectors, options.patch_size, options.eps
        (count, dimensions), area = vectors.shape, options.patch_size**2
        self._channels, feature = dimensions // area, Feature.of(options)
        self._floor, self._shape = (
            feature.floor(dimensions),
            SieveShape.of(dimensions, shared_bytes),
        )
        # The margin grows with a patch's length, and without a high band that is mostly its mean.
        self._centred = 0 if feature.sigma else min(self._channels, MOST_CENTRED)
        largest = _HEADROOM * max(float(np.abs(vectors).max()), 2.0**-8)
        self._scale = 2.0 ** math.floor(math.log2(LARGEST.value / largest))
        self._room, slots = round_up(count, self._shape.N), self._shape.K * self._shape.PARTS

        scaled = vectors.reshape(count, area, -1) * np.float64(self._scale)
        self._lengths = np.sqrt(np.einsum("ijk,ijk->i", scaled, scaled))
        means = np.zeros((MOST_CENTRED, self._room), np.float32)
        for channel in range(self._centred):
            means[channel, :count] = scaled[..., channel].mean(axis=1)
            scaled[..., channel] -= means[channel, :count, None]
        self._energies = np.einsum("ijk,ijk->i", scaled, scaled)
        halves = np.zeros((self._room, slots), np.float16)
        halves[:count, :dimensions] = scaled.reshape(count, -1)
        self._queries, self._means = self._upload(halves), self._upload(means)
        self._half = (1 - 1.3 * 2.0**-10 - slots * 2.0**-21) / 2
        self._thread = threading.local()
        self._check()

    def search(self, work: Sequence[tuple[Tile, Allowance]], matches: Matches) -> Effort:
        """Like `Searcher.search`, for a batch. A query takes part fully, or not at all."""
        if not hasattr(self._thread, "stream"):
            self._thread.stream = torch.cuda.Stream() if self._device == "cuda" else None
        started, seconds = now(), sum(allowance.seconds for _, allowance in work)
        wanted = np.array([allowance.distances > 0 for _, allowance in work])
        stream = self._thread.stream
        with torch.cuda.stream(stream) if stream else nullcontext():
            batch = _Batch([tile for tile, _ in work], self._device)
            effort = self._search(batch, wanted, matches, started + seconds)
        effort.seconds = now() - started
        return effort

    def _search(
        self, batch: _Batch, wanted: np.ndarray, matches: Matches, stop_at: float
    ) -> Effort:
        """Where too much passes, a quarter goes first, so the rest meets tighter thresholds."""
        most_pairs = min(max(2 * matches.places.size, _FEWEST_PAIRS), _MOST_PAIRS)
        effort, waiting, has_repeats = Effort(), [batch.pixels], True
        while waiting and not (effort.distances and now() > stop_at):
            pixels, limits = waiting.pop(), self._limits(matches.thresholds, wanted)
            pixels = pixels[self._judge(batch, pixels, limits, pairs=False)]
            is_few = len(pixels) < 4
            if is_few or len(pixels) * self._room <= _MOST_VERDICTS:
                verdicts = self._judge(batch, pixels, limits, pairs=True)[:, : wanted.shape[1]]
                if is_few or verdicts.count_nonzero() <= most_pairs:
                    patches, queries = verdicts.nonzero().T
                    pairs = torch.stack([pixels[patches], queries]).cpu().numpy()
                    effort.distances += self._score(batch, pairs, wanted, matches)
                    continue
            if has_repeats:
                pixels, has_repeats = batch.without_repeats(pixels, matches.k), False
            is_first = torch.arange(len(pixels), device=self._device) % 4 == 0
            waiting += [pixels[~is_first], pixels[is_first]]
        effort.cut_short = bool(waiting)
        return effort

    def _limits(self, thresholds: np.ndarray, wanted: np.ndarray) -> torch.Tensor:
        dimensions, slack = self._vectors.shape[1], scoring_slack(self._size, self._channels)
        moved = (2 * self._size**2 + 8) * UNIT_ROUNDOFF
        if self._floor:
            moved += dimensions * UNIT_ROUNDOFF + slack
        slope = self._scale * (1 / (1 + self._eps) + slack + moved)
        reach = slope * thresholds + moved * self._lengths
        limits = np.full(self._room, np.inf, np.float32)
        least = self._half * self._energies - (reach**2 + dimensions * 2.0**-14) / 2
        limits[: len(least)] = np.where(wanted.any(axis=0), np.maximum(least, -1e38), np.inf)
        return self._upload(limits)

    def _judge(
        self, batch: _Batch, pixels: torch.Tensor, limits: torch.Tensor, *, pairs: bool
    ) -> torch.Tensor:
        """Whether each patch passes for any query, or for each."""
        count = len(pixels)
        shape = (count, self._room) if pairs else (count,)
        verdicts = torch.empty(shape, dtype=torch.int8, device=self._device)
        if count:
            with _LAUNCH:
                sieve[(math.ceil(count / self._shape.M),)](
                    *(batch.planes, batch.strides, pixels.contiguous(), count),
                    *(self._queries, self._means, limits, self._room),
                    *(self._scale, self._floor, self._half, verdicts),
                    *(self._size, self._channels, self._floor > 0, self._centred),
                    PAIRS=pairs,
                    **self._shape._asdict(),
                )
        return verdicts.view(torch.bool)

    def _score(self, batch: _Batch, pairs: np.ndarray, wanted: np.ndarray, matches: Matches) -> int:
        """`pairs` has a row of rising pixels, and one of queries. Gives the number scored."""
        scored, parts = 0, np.split(pairs, np.searchsorted(pairs[0], batch.starts[1:-1]), axis=1)
        for number, (tile, part) in enumerate(zip(batch.tiles, parts, strict=True)):
            kept = wanted[number, part[1]]
            rows, cols = np.divmod(part[0, kept] - batch.starts[number], tile.planes.shape[1])
            score_pairs(tile, rows * tile.pitch + cols, self._vectors, part[1, kept], matches.table)
            scored += len(rows)
        return scored

    def _upload(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)

    def _check(self) -> None:
        """Compile the kernel, and see that some queries find themselves with no room to spare."""
        count, size = min(len(self._vectors), 8), self._size
        planes = np.hstack([vector.reshape(size, size, -1) for vector in self._vectors[:count]])
        cols = planes.shape[1] - size + 1
        tile = Tile(planes, size, 1, cols, round_up(cols, 64), 0, self._floor, False)
        own, queries = Matches.empty(len(self._vectors), 1), np.arange(count)
        score_pairs(tile, queries * size, self._vectors, queries, own.table)
        found = Matches.empty(len(self._vectors), 1, own.thresholds * (1 + self._eps))
        self.search([(tile, Allowance(own.found[:, 0].astype(np.int64), np.inf))], found)
        if not found.found[:count].all():
            raise PatchsparkError("the GPU's kernel lost a match in its self-test")


def _find_device() -> tuple[str, int]:
    """Torch's name for it, and the bytes of shared memory that a program may use."""
    if triton.knobs.runtime.interpret:
        return "cpu", 1 << 18
    if not torch.cuda.is_available():
        raise PatchsparkError("torch found no GPU")
    card = triton.runtime.driver.active.utils.get_device_properties(torch.cuda.current_device())
    return "cuda", card["max_shared_mem"]
