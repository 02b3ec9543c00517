"""`search`: the nearest corpus patches to patches of some images."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.core.search.earlier import RECORD, SEARCHED_FILE, record
from patchspark.core.search.examples import ExampleChooser
from patchspark.core.search.queries import chosen_corners, read_query
from patchspark.core.search.rows import MATCHES_FILE, match_rows, plain
from patchspark.core.search.run import SearchRun
from patchspark.core.search.space import Space
from patchspark.core.search.update import Update
from patchspark.corpus.id_list import write_ids
from patchspark.corpus.table import select
from patchspark.engines.start import EngineLike, start_engine
from patchspark.imaging.inputs import ImagesLike, input_files, list_inputs
from patchspark.options.search import QueryOptions, SearchOptions
from patchspark.options.subset import Subset
from patchspark.reports.page import REPORT_FILE
from patchspark.reports.search import search_report
from patchspark.storage.location import Location, PathLike
from patchspark.storage.output import Output, claim_output


@dataclass(frozen=True)
class SearchResult:
    summary: dict[str, Any]
    _stored: Location | pa.Table = field(repr=False)

    @cached_property
    def matches(self) -> pa.Table:
        """A row for each match, by query and rank: the table in `matches.parquet`."""
        if not isinstance(self._stored, Location):
            return self._stored
        with self._stored.open() as stream:
            return pq.ParquetFile(stream).read()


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

    `queries` are files, folders or arrays of shape (height, width[, channels]). With `output`,
    the matches are written there block by block, with a report, and memory stays bounded; a long
    search that was cut short resumes when it is called again. `since` is the output of an earlier
    exact search, which spares scanning the images that it covered. The matches are the same.
    """
    started = time.time()
    inputs = list_inputs(queries)
    folder = claim_output(output, overwrite, input_files(inputs))
    space = Space(select(corpus, subset), options)
    choose = partial(chosen_corners, patches, options)
    images = [read_query(image, options, choose) for image in inputs]
    run = SearchRun(space, sum(len(image.rows) for image in images), started, folder, images)
    update = None
    if since is not None:
        asked = zip(run.query_identities, (len(image.rows) for image in images), strict=True)
        update = Update(Location.of(since), folder, run, list(asked))
    counts = np.zeros(len(images), np.int64)
    labels, chooser = [image.label for image in inputs], ExampleChooser(images)
    blocks: list[pa.Table] = []
    with start_engine(engine, space.selection.corpus) as running:
        with _writer(folder, blocks) as write:
            for block in space.blocks(images):
                matches = (update or run).scan(running, block)
                np.add.at(counts, block.images, matches.found.sum(axis=1))
                write(match_rows(space, block, matches, labels))
                chooser.consider(block, matches)
        updated = {"since": update.summary()} if update else {}
        if folder is None:
            return SearchResult(run.summary() | updated, plain(pa.concat_tables(blocks)))
        examples = chooser.fetch(running, space)
    summary = run.summary() | updated | {"report": str(folder.folder / REPORT_FILE)}
    folder.file(REPORT_FILE).write_bytes(search_report(summary, options, examples, len(images)))
    kept = run.settings() | {
        "queries": labels,
        "patches": asdict(patches),
        "subset": asdict(subset),
    }
    if summary["exact"]:
        kept[RECORD] = record(options, run.query_identities, counts)
        write_ids(folder.file(SEARCHED_FILE), space.selection.catalog["image_id"])
    folder.finish("search", kept | {"summary": summary})
    return SearchResult(summary, folder.folder / MATCHES_FILE)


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
            writer.write_table(rows)

        yield write
