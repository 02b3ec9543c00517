"""`collect`: `ingest` for a schedule, on which an empty inbox is an ordinary day."""

from collections.abc import Sequence

from patchspark.corpus.ingestion.tally import COUNTS
from patchspark.engines.start import EngineLike
from patchspark.errors import NoImagesError
from patchspark.options.ingest import IngestOptions
from patchspark.storage.location import Location, PathLike
from patchspark.storage.output import Output
from patchspark.workflows.ingest import IngestFailedError, IngestResult, ingest


def collect(
    sources: PathLike | Sequence[PathLike],
    *,
    corpus: PathLike,
    output: PathLike,
    overwrite: bool = False,
    options: IngestOptions = IngestOptions(),
    engine: EngineLike = None,
) -> IngestResult:
    """Ingest what is new, if anything is, and leave the summary in `output`'s `run.json`.

    A missing source, and too many failures, are errors as they are for `ingest`.

    >>> patchspark.collect("photos", corpus="corpus", output="last-night").summary["added"]
    0
    """
    folder = Output(output, overwrite=overwrite, corpus=Location.of(corpus))
    try:
        result = ingest(sources, corpus=corpus, options=options, engine=engine)
    except IngestFailedError as error:
        if error.result.failures:
            raise
        result = error.result
    except NoImagesError:
        result = IngestResult(dict.fromkeys(COUNTS, 0), [])
    folder.finish("collect", {"summary": result.summary})
    return result
