"""`reconstruct`: a photo rebuilt from patches of other photos."""

import time
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from patchspark.core.reconstruct.mosaic import Mosaic, covering_corners, matched_bands
from patchspark.core.search.kernels.topk import NOWHERE
from patchspark.core.search.matches import from_place
from patchspark.core.search.queries import QueryImage, read_query
from patchspark.core.search.run import SearchRun
from patchspark.core.search.space import Space
from patchspark.corpus.table import select
from patchspark.engines.start import EngineLike
from patchspark.errors import InputError
from patchspark.imaging.encode import encode
from patchspark.imaging.inputs import ImageLike, input_files, one_input
from patchspark.options.search import SearchOptions
from patchspark.options.subset import Subset
from patchspark.reports.reconstruct import reconstruction_report
from patchspark.result import Result
from patchspark.scan.runner import start_runner
from patchspark.storage.location import PathLike
from patchspark.storage.output import claim_output


@dataclass(frozen=True)
class Reconstruction(Result):
    pixels: np.ndarray = field(repr=False)
    """uint8, shape (height, width, 3)."""


def reconstruct(
    query: ImageLike,
    *,
    corpus: PathLike,
    output: PathLike | None = None,
    overwrite: bool = False,
    options: SearchOptions = SearchOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> Reconstruction:
    """Replace the query's high band with that of its patches' nearest matches.

    As in Arietta and Lawrence (2011), patches overlap by one pixel, overlaps are averaged, and the
    query keeps its own low band. Only the nearest match is used, whatever `k` is.

    >>> patchspark.reconstruct("cat.jpg", corpus="corpus", patch_size=8).summary["ssim"] > 0.7
    True
    """
    started = time.time()
    given, options = one_input(query), replace(options, k=1)
    folder = claim_output(output, overwrite, input_files([given]))
    space = Space(select(corpus, subset), options)
    image = read_query(given, options, partial(covering_corners, options.patch_size))
    _require_patches(space, image)
    space.check_size(len(image.rows))
    run, mosaic = SearchRun(space, started, [image]), Mosaic(given.pixels(), options)
    uses = np.zeros(len(space.selection), np.int64)
    with (
        start_runner(engine, space.selection.corpus, output=folder) as runner,
        run.job(runner, space.block_count([image])),
    ):
        for block in space.blocks([image]):
            places = run.count(runner, runner.fold(run.fold(block), space.selection)).places[:, 0]
            mosaic.lay(block.rows, block.cols, matched_bands(runner, space, places))
            uses += np.bincount(from_place(places[places != NOWHERE])[0], minlength=len(uses))
    picture = mosaic.picture
    scores = (*mosaic.score(picture), *mosaic.score(mosaic.low_band))
    named = zip(("psnr", "ssim", "low_band_psnr", "low_band_ssim"), scores, strict=True)
    summary = {**dict(named), "images_used": int((uses > 0).sum()), **run.summary(runner)}
    page = partial(reconstruction_report, given.label, summary, space, mosaic, uses)
    if folder:
        folder.file("reconstruction.png").write_bytes(encode(picture))
        folder.file("difference.png").write_bytes(encode(mosaic.difference(picture)))
        folder.add_report(summary, page)
        asked = {"options": options, "queries": [given.label], "subset": subset}
        folder.finish("reconstruct", {**space.selection.provenance, **asked, "summary": summary})
    return Reconstruction(summary, picture, page=page)


def _require_patches(space: Space, image: QueryImage) -> None:
    usable = space.patch_counts > 0
    if not usable.any():
        raise InputError("no corpus image is as large as the patch: use a smaller --patch-size")
    if np.flatnonzero(usable).tolist() == space.own_images([image]):
        raise InputError("the only image is the query itself: ingest more, or use --include-self")
