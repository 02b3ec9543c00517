"""`search`: the nearest corpus patches to patches of some images."""

import io
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from patchspark.core.search.examples import ExampleChooser
from patchspark.core.search.fold import SearchFold
from patchspark.core.search.gather import matched_pixels
from patchspark.core.search.queries import Queries, chosen_corners, patch_total, read_queries
from patchspark.core.search.rows import MATCHES_FILE, match_rows, plain
from patchspark.core.search.run import SearchRun
from patchspark.core.search.space import Space
from patchspark.core.search.stored import RECORD, SEARCHED_FILE, record
from patchspark.core.search.update import Update
from patchspark.corpus.id_list import write_ids
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import select
from patchspark.engines.start import EngineLike
from patchspark.errors import DamagedCorpusError
from patchspark.imaging.inputs import Failures, ImagesLike, input_files, list_inputs
from patchspark.options.estimate import EstimateOptions
from patchspark.options.search import QueryOptions, SearchOptions
from patchspark.options.subset import Subset
from patchspark.reports.search import search_report
from patchspark.result import Result
from patchspark.scan.estimate import Estimate, estimate_job
from patchspark.scan.runner import Runner, start_runner
from patchspark.storage.location import Location, PathLike
from patchspark.storage.output import Output, checked, claim_output


@dataclass(frozen=True)
class SearchResult(Result):
    """The matches of a search, and the way to their pixels."""

    _stored: Location | pa.Table = field(repr=False)
    _space: Space = field(repr=False, compare=False)

    @cached_property
    def matches(self) -> pa.Table:
        """A row for each match, by query and rank: the table in `matches.parquet`."""
        if not isinstance(self._stored, Location):
            return self._stored
        with checked(self._stored, MATCHES_FILE).open() as stream:
            return pq.ParquetFile(stream).read()

    def patches(self, *, engine: EngineLike = None) -> np.ndarray:
        """The pixels of each row of `matches`: floats in [0, 1], shape (rows, size, size, 3)."""
        corpus, options = self._space.selection.corpus, self._space.options
        with start_runner(engine, corpus) as runner:
            with suppress(DamagedCorpusError):  # `compact` or `remove` may have moved the images.
                return matched_pixels(runner, self._space, self.matches)
            return matched_pixels(runner, Space(select(corpus, Subset()), options), self.matches)


def search(
    queries: ImagesLike,
    *,
    corpus: PathLike,
    output: PathLike | None = None,
    overwrite: bool = False,
    options: SearchOptions = SearchOptions(),
    patches: QueryOptions = QueryOptions(),
    subset: Subset = Subset(),
    since: PathLike | None = None,
    engine: EngineLike = None,
) -> SearchResult:
    """Find the k nearest corpus patches to each chosen patch of each query image.

    With `output`, the matches are written there block by block, with a report, and memory stays
    bounded; a long search that was cut short resumes when it is called again. `since` is the output
    of an earlier exact search, which spares scanning the images that it covered. The matches are
    the same.

    >>> result = patchspark.search("cat.jpg", corpus="corpus", k=3, patch_size=8, sample=50)
    >>> result.matches.num_rows, result.patches().shape
    (150, (150, 8, 8, 3))
    """
    started, failures = time.time(), Failures()
    inputs = list_inputs(queries)
    folder = claim_output(output, overwrite, input_files(inputs))
    space = Space(select(corpus, subset), options)
    images = read_queries(inputs, options, partial(chosen_corners, patches, options), failures)
    space.check_size(patch_total(images))
    run = SearchRun(space, started, images if folder or since is not None else ())
    update = None if since is None else Update(Location.of(since), folder, run, images)
    earlier = update and update.earlier
    counts = np.zeros(len(images), np.int64)
    labels, chooser = [image.input.label for image in images], ExampleChooser(images)
    blocks: list[pa.Table] = []
    with start_runner(engine, space.selection.corpus, output=folder) as runner:
        new = ~earlier.covered if earlier else slice(None)
        with run.job(runner, space.block_count(images), new), _writer(folder, blocks) as write:
            for block in space.blocks(images):
                if update and earlier:
                    matches = update.matches(runner, block)
                else:
                    matches = run.count(runner, runner.fold(run.fold(block), space.selection))
                np.add.at(counts, block.images, matches.found.sum(axis=1))
                write(match_rows(space, block, matches, labels))
                chooser.consider(block, matches)
        examples = chooser.fetch(runner, space) if folder else None
    updated = {"since": update.summary()} if update else {}
    summary = run.summary(runner) | failures.summary | updated

    @cache
    def page() -> bytes:
        with start_runner("threads") as local:
            shown = chooser.fetch(local, space) if examples is None else examples
        return search_report(summary, options, shown, len(images))

    if folder is None:
        return SearchResult(summary, plain(pa.concat_tables(blocks)), space, page=page)
    folder.add_report(summary, page)
    kept: dict = {"options": options, "queries": labels, "patches": patches, "subset": subset}
    if summary["exact"]:
        kept[RECORD] = record(options, run.query_identities, counts)
        ids = space.selection.catalog["image_id"]
        if runner.skipped:
            ids = ids.filter(pc.invert(pc.is_in(ids, pa.array(runner.skipped))))
        write_ids(folder.file(SEARCHED_FILE), ids)
    folder.finish("search", space.selection.provenance | kept | {"summary": summary})
    return SearchResult(summary, folder.folder, space, page=page)


def estimate_search(
    queries: ImagesLike,
    *,
    corpus: PathLike,
    target: EstimateOptions = EstimateOptions(),
    options: SearchOptions = SearchOptions(),
    patches: QueryOptions = QueryOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> Estimate:
    """Predict what `search` would take with the same arguments, or at another size.

    >>> patchspark.estimate_search("cat.jpg", corpus="corpus", for_images=10**6).images
    1000000
    """
    inputs, space = list_inputs(queries), Space(select(corpus, subset), options)
    images = read_queries(inputs, options, partial(chosen_corners, patches, options), Failures())
    space.check_size(patch_total(images))
    # Leaving out a query's own image would make a tiny sample look free.
    block = Queries.of_vectors(next(space.blocks(images)).vectors)
    count = target.for_images or len(space.selection)

    def job(runner: Runner, sample: Selection) -> None:
        # Exact search quickens as its thresholds tighten. The k-th best of N images is about as
        # near as the (k n / N)-th best of n, so a sample with k scaled down models the whole.
        k = max(1, round(options.k * len(sample) / count)) if options.is_exact else options.k
        scaled = Space(sample, replace(options, k=k))
        found = runner.fold(SearchFold(block, scaled.options, scaled.k), sample, "Sampling")
        pq.write_table(match_rows(scaled, block, found.matches, None), io.BytesIO())

    with start_runner(engine, space.selection.corpus) as runner:
        blocks = patch_total(images) / len(block)
        return estimate_job(runner, job, space.selection, target, repeats=blocks)


@contextmanager
def _writer(folder: Output | None, blocks: list[pa.Table]) -> Iterator[Callable[[pa.Table], None]]:
    """Sends each block of rows to the output's file or, without one, to `blocks`."""
    if folder is None:
        yield blocks.append
        return
    with ExitStack() as stack:
        writer = None

        def write(rows: pa.Table) -> None:
            nonlocal writer
            if writer is None:
                stream = stack.enter_context(folder.file(MATCHES_FILE).create())
                # Without the Arrow schema, the text columns read back as ordinary strings.
                writer = stack.enter_context(
                    pq.ParquetWriter(stream, rows.schema, store_schema=False)
                )
                writer.add_key_value_metadata(rows.schema.metadata)
            writer.write_table(rows)

        yield write
