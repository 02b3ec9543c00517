"""`demo`: ingest, dedup, search and reconstruct, on the photos that come with the package."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from patchspark.engines.start import EngineLike, has_java, start_engine
from patchspark.options.engine import EngineOptions
from patchspark.options.search import SearchOptions
from patchspark.result import Result
from patchspark.storage.location import Location, PathLike
from patchspark.storage.output import Output
from patchspark.workflows.dedup import dedup
from patchspark.workflows.ingest import ingest
from patchspark.workflows.reconstruct import reconstruct
from patchspark.workflows.search import search

logger = logging.getLogger(__name__)

_PHOTOS = files("patchspark") / "demo_photos"
_STEPS = "demo-corpus", "search", "reconstruction", "album", "copies"
_CORPUS, _SEARCH, _RECONSTRUCTION, _ALBUM, _COPIES = _STEPS


def demo(
    output: PathLike | None = None, *, overwrite: bool = False, engine: EngineLike = None
) -> Result:
    """Rebuild a photo of a cat from six others, and find the copies in a small album.

    It needs no network. Everything goes into `output`, by default ./patchspark-demo. Unless an
    engine is named, it runs on Spark, to show that Spark works here.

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
        album = _write_album([cat, *others], claimed.folder / _ALBUM)
        copies = dedup(
            corpus=album, output=claimed.folder / _COPIES, overwrite=True, engine=running
        )
    summary = {
        "corpus": str(corpus),
        "ingest": added.summary,
        "dedup": copies.summary,
        "search": found.summary,
        "reconstruct": rebuilt.summary,
        "report": rebuilt.summary["report"],
    }
    claimed.finish("demo", {"summary": summary})
    return Result(summary, page=rebuilt.page)


def _write_album(photos: list[Path], folder: Location) -> Location:
    """The photos, with such copies of two as a collection gathers."""
    for photo in photos:
        (folder / photo.name).write_bytes(photo.read_bytes())
    with Image.open(photos[0]) as first, Image.open(photos[1]) as second:
        copies = {
            f"{photos[0].stem}-small": ImageOps.scale(first, 0.25),
            f"{photos[0].stem}-mirrored-grey": ImageOps.mirror(first.convert("L")),
            f"{photos[1].stem}-cropped": ImageOps.crop(second, min(second.size) // 8),
            f"{photos[1].stem}-turned": second.rotate(25, Image.Resampling.BICUBIC),
        }
    for name, copy in copies.items():
        with (folder / f"{name}.jpg").create() as stream:
            copy.save(stream, "JPEG", quality=60)
    return folder


def _spark_if_possible(engine: EngineLike) -> EngineLike:
    options = engine or EngineOptions()
    if not isinstance(options, EngineOptions) or options.engine or options.master:
        return engine
    if has_java():
        return replace(options, engine="spark")
    logger.warning("Java was not found, so this runs on the threads engine instead of Spark.")
    return options
