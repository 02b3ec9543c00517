"""`benchmark`: which search method suits a corpus."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from patchspark.core.benchmark.comparison import MethodComparison, Row
from patchspark.core.benchmark.settings import settings_of
from patchspark.core.benchmark.squares import squared
from patchspark.core.search.queries import chosen_corners, read_query
from patchspark.core.search.space import Space
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import select
from patchspark.engines.start import EngineLike
from patchspark.errors import InputError
from patchspark.imaging.inputs import Failures, ImagesLike, InputImage, input_files, list_inputs
from patchspark.options.benchmark import BenchmarkOptions
from patchspark.options.search import QueryOptions, SearchOptions
from patchspark.options.subset import Subset
from patchspark.reports.benchmark import benchmark_report
from patchspark.result import Result
from patchspark.scan.runner import start_runner
from patchspark.storage.location import PathLike
from patchspark.storage.output import claim_output
from patchspark.storage.tables import csv_bytes

logger = logging.getLogger(__name__)

RESULTS_FILE = "results.csv"


@dataclass(frozen=True)
class BenchmarkResult(Result):
    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of `results.csv`: one for each patch size, method and setting."""
        return list(self.summary["results"])


def benchmark(
    queries: ImagesLike,
    *,
    corpus: PathLike,
    output: PathLike | None = None,
    overwrite: bool = False,
    protocol: BenchmarkOptions = BenchmarkOptions(),
    options: SearchOptions = SearchOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> BenchmarkResult:
    """Measure each search method's accuracy, time and memory against exact search.

    `protocol` gives the patch sizes, methods, eps, deadlines and budgets, in place of those in
    `options`. Every setting searches each image twice: alone, and as part of one merged job.

    >>> small = {"patch_size": 6, "images": 2, "side": 64, "sample": 20}
    >>> result = patchspark.benchmark("cat.jpg", corpus="corpus", method="lsh", **small)
    >>> result.rows[0]["match_accuracy"]
    100.0
    """
    started = time.time()
    inputs = list_inputs(queries)
    folder = claim_output(output, overwrite, input_files(inputs))
    subset = replace(subset, images=subset.images or protocol.images)
    selection = select(corpus, subset)
    side = min(protocol.side, options.max_side or protocol.side)
    if side:
        selection = squared(selection, side)
    failures = Failures()
    inputs = [image for image, _ in failures.readable(inputs, InputImage.pixels)]
    sizes = sorted(set(protocol.patch_sizes))
    comparisons = [_plan(inputs, selection, protocol, options, size) for size in sizes]
    with start_runner(engine, selection.corpus) as runner:
        running = runner.engine
        # Spark starts its Python workers with the first job.
        running.map(lambda part, advance: None, range(running.workers), lambda amount: None)
        setup = {"setup_seconds": time.time() - started}
        few = protocol.kdtree_sample, protocol.kdtree_images
        rows = [_rounded(row | setup) for each in comparisons for row in each.rows(runner, *few)]
        summary: dict[str, Any] = {
            "query_images": len(inputs),
            "queries": sum(len(image.rows) for image in comparisons[0].images),
            "k": comparisons[0].space.k,
            "images": len(selection),
            "side": side or None,
            "engine": running.name,
            "workers": running.workers,
            "results": rows,
            **failures.summary,
            "notices": list(_notices(rows, protocol, len(selection))),
        }
    summary["seconds"] = {"total": round(time.time() - started, 4)}
    for notice in summary["notices"]:
        logger.warning(notice)
    page = partial(benchmark_report, summary)
    if folder:
        folder.file(RESULTS_FILE).write_bytes(csv_bytes(rows))
        folder.add_report(summary, page)
        labels = [image.label for image in inputs]
        asked = {"queries": labels, "protocol": protocol, "options": options, "subset": subset}
        folder.finish("benchmark", {**selection.provenance, **asked, "summary": summary})
    return BenchmarkResult(summary, page=page)


def _plan(
    inputs: Sequence[InputImage],
    selection: Selection,
    protocol: BenchmarkOptions,
    options: SearchOptions,
    size: int,
) -> MethodComparison:
    settings = settings_of(protocol, replace(options, device="cpu"), size)
    space = Space(selection, settings[0].options)
    choose = partial(chosen_corners, QueryOptions(sample=protocol.sample), space.options)
    images = [read_query(image, space.options, choose) for image in inputs]
    space.check_size(sum(len(image.rows) for image in images))
    usable = np.flatnonzero(space.patch_counts).tolist()
    if not usable:
        raise InputError(
            f"no corpus image holds a {size}x{size} patch: use a smaller --patch-size,"
            " or a larger --side or --max-side"
        )
    if set(usable) == set(space.own_images(images)) and len(usable) == 1:
        raise InputError("the only image is the query itself: ingest more, or use --include-self")
    return MethodComparison(space, images, settings)


def _notices(rows: Sequence[Row], protocol: BenchmarkOptions, images: int) -> Iterator[str]:
    trees = [row for row in rows if row["method"] == "kdtree"]
    if not trees:
        return
    yield "SciPy does not count its distances, so the kdtree rows count only the final scoring."
    if protocol.kdtree_images < images:
        yield (
            f"The kd-tree searched {protocol.kdtree_images:,} of the {images:,} images, and is"
            " judged on those: see --kdtree-images."
        )
    if (scale := trees[0]["scaled_by"]) > 1:
        yield (
            f"The kd-tree searched for {protocol.kdtree_sample:,} patches of each query image; its"
            f" search times and distances are multiplied by {scale:.3g}: see --kdtree-sample."
        )


def _rounded(row: Row) -> Row:
    return {
        name: float(f"{value:.6g}") if isinstance(value, float) else value
        for name, value in row.items()
    }
