"""The measurements of a study, one patch size at a time."""

from collections.abc import Sequence
from dataclasses import replace
from posixpath import splitext
from typing import TYPE_CHECKING

import numpy as np

from patchspark.core.reconstruct.mosaic import Mosaic
from patchspark.core.search.found import Tally
from patchspark.core.study.fitting import Measurement
from patchspark.core.study.tiers import Rebuilder, tier_patches
from patchspark.imaging.encode import encode
from patchspark.imaging.inputs import InputImage, output_names
from patchspark.options.study import StudyOptions
from patchspark.scan.runner import Runner
from patchspark.storage.output import Output

if TYPE_CHECKING:
    from patchspark.reports.study import Gallery


class StudyRun:
    """Collects a row for each query, patch size, tier and seed, and the pictures to show."""

    def __init__(
        self,
        inputs: Sequence[InputImage],
        plan: StudyOptions,
        tiers: Sequence[int],
        seed: int,
        folder: Output | None,
        gallery: "Gallery",
    ) -> None:
        self.measurements: list[Measurement] = []
        self.gallery, self.tally = gallery, Tally()
        self._inputs, self._plan, self._tiers, self._seed = inputs, plan, tiers, seed
        self._folder = folder
        self._names = [splitext(name)[0] for name in output_names(inputs, ".png")]
        self._low_band: dict[int, tuple[float, float]] = {}

    def measure(self, runner: Runner, rebuilders: Sequence[Rebuilder]) -> None:
        # The whole corpus is the same in any order, so a repeat need not search it again.
        whole = len(rebuilders[0].space.selection)
        smaller = [tier for tier in self._tiers if tier != whole]
        repeats = range(self._seed + 1, self._seed + self._plan.repeats)
        orders = [(self._tiers[-1], self._seed), *((smaller[-1], seed) for seed in repeats)]
        work = sum(rebuilder.megapixels(*order) for rebuilder in rebuilders for order in orders)
        with runner.job("Searching the tiers", work):
            for rebuilder in rebuilders:
                first = self._measure_order(rebuilder, self._tiers, self._seed)
                self.measurements += first
                for seed in repeats:
                    self.measurements += self._measure_order(rebuilder, smaller, seed)
                    self.measurements += [replace(r, seed=seed) for r in first if r.images == whole]

    def _measure_order(
        self, rebuilder: Rebuilder, tiers: Sequence[int], seed: int
    ) -> list[Measurement]:
        size, rows = rebuilder.space.options.patch_size, []
        counts = tier_patches(rebuilder.space, tiers, seed)
        found, tally = rebuilder.search(tiers, seed)
        self.tally += tally
        for tier, patches, places in zip(tiers, counts, found, strict=True):
            for query, mosaic in enumerate(rebuilder.mosaics(places)):
                if query not in self._low_band:
                    self._low_band[query] = mosaic.score(mosaic.low_band)
                picture, label = mosaic.picture, self._inputs[query].label
                scores = (*mosaic.score(picture), *self._low_band[query])
                rows.append(Measurement(label, size, tier, patches, *scores, seed))
                if seed == self._seed:
                    self._keep(query, rows[-1], mosaic, picture)
        return rows

    def _keep(self, query: int, row: Measurement, mosaic: Mosaic, picture: np.ndarray) -> None:
        self.gallery.consider(query, row, mosaic, picture)
        if self._folder and self._plan.save_pictures:
            name = f"{self._names[query]}-{row.patch_size}x{row.patch_size}-{row.images}.png"
            self._folder.file(f"reconstructions/{name}").write_bytes(encode(picture))
