"""`demo`: ingest, search and reconstruct, on the photos that come with the package."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from importlib.resources import as_file, files
from typing import Any

from patchspark.engines.start import EngineLike, has_java, start_engine
from patchspark.options.engine import EngineOptions
from patchspark.options.search import SearchOptions
from patchspark.result import Result
from patchspark.storage.location import PathLike
from patchspark.storage.output import Output
from patchspark.workflows.ingest import ingest
from patchspark.workflows.reconstruct import reconstruct
from patchspark.workflows.search import search

logger = logging.getLogger(__name__)

_PHOTOS = files("patchspark") / "demo_photos"
_CORPUS, _SEARCH, _RECONSTRUCTION = _STEPS = "demo-corpus", "search", "reconstruction"


def demo(
    output: PathLike | None = None, *, overwrite: bool = False, engine: EngineLike = None
) -> Result:
    """Rebuild a photo of a cat from six photos with no cat in them. It needs no network.

    Everything goes into `output`, by default ./patchspark-demo. Unless an engine is named, it runs
    on Spark, to show that Spark works here.

    >>> patchspark.demo("shown", engine="threads").summary["ingest"]["added"]
    6
    """
    claimed = Output(
        "patchspark-demo" if output is None else output, overwrite=overwrite, steps=_STEPS
    )
    corpus = claimed.folder / _CORPUS
    with ExitStack() as stack:
        # File by file, because the package may be zipped.
        bundled = [file for file in _PHOTOS.iterdir() if file.name.endswith(".jpg")]
        photos = {file.name: stack.enter_context(as_file(file)) for file in bundled}
        cat, others = photos.pop("cat.jpg"), sorted(photos.values())
        running = stack.enter_context(start_engine(_spark_if_possible(engine)))
        claimed.begin()
        shared: dict[str, Any] = {"corpus": corpus, "engine": running}
        added = ingest(others, **shared)
        shared["overwrite"] = True
        options = SearchOptions(k=10)
        found = search(cat, output=claimed.folder / _SEARCH, options=options, **shared)
        rebuilt = reconstruct(cat, output=claimed.folder / _RECONSTRUCTION, **shared)
    summary = {
        "corpus": str(corpus),
        "ingest": added.summary,
        "search": found.summary,
        "reconstruct": rebuilt.summary,
        "report": rebuilt.summary["report"],
    }
    claimed.finish("demo", {"summary": summary})
    return Result(summary, page=rebuilt.page)


def _spark_if_possible(engine: EngineLike) -> EngineLike:
    options = engine or EngineOptions()
    if not isinstance(options, EngineOptions) or options.engine or options.master:
        return engine
    if has_java():
        return replace(options, engine="spark")
    logger.warning("Java was not found, so this runs on the threads engine instead of Spark.")
    return options
