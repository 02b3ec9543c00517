"""Takes images out of a corpus, and their bytes off the disk."""

import logging
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.cleanup import sweep, sweep_foreign
from patchspark.corpus.globs import matches
from patchspark.corpus.replace import Replacement, replace_files
from patchspark.corpus.table import Snapshot
from patchspark.engines.base import Engine
from patchspark.engines.start import EngineLike, start_engine
from patchspark.errors import InputError
from patchspark.progress import track
from patchspark.storage.location import PathLike

logger = logging.getLogger(__name__)

_ID = re.compile(r"[0-9a-f]{8,64}")
_EXAMPLES = 20


@dataclass(frozen=True)
class RemoveResult:
    summary: dict[str, Any]
    image_ids: list[str]


def remove(
    *,
    corpus: PathLike,
    ids: str | Sequence[str] = (),
    source: str | Sequence[str] = (),
    dry_run: bool = False,
    engine: EngineLike = None,
) -> RemoveResult:
    """Remove the images with these ids (or prefixes of them), or with a name that matches `source`.

    This cannot be undone: earlier versions that held the images can no longer be read, and a later
    ingest passes them over unless it has `readd_removed`.
    """
    prefixes, globs = ([given] if isinstance(given, str) else given for given in (ids, source))
    if bool(prefixes) == bool(globs):
        raise InputError("say what to remove with either --id or --source")
    stored = Snapshot.open(corpus)
    wanted = _ids_starting(stored, prefixes) if prefixes else _ids_named(stored, globs)
    doomed = stored.rows(wanted)
    if not dry_run:
        if len(doomed):
            with start_engine(engine, stored.location) as running:
                stored = _take_out(running, stored, wanted)
        # This also finishes a removal that was killed between its commit and its deleting.
        sweep(stored)
        if left := sweep_foreign(stored):
            logger.warning(
                f"Files that another Delta writer has not committed: {left:,}. If it has stopped,"
                " run its VACUUM, since they may hold removed images."
            )
    summary = {
        "removed": len(doomed),
        "bytes": int(doomed["bytes"].to_numpy().sum()),
        "sources": sorted(doomed["source"].to_pylist())[:_EXAMPLES],
        "dry_run": dry_run,
        "version": stored.version,
    }
    return RemoveResult(summary, doomed["image_id"].to_pylist())


def _take_out(engine: Engine, corpus: Snapshot, wanted: pa.Array) -> Snapshot:
    while len(doomed := corpus.rows(wanted)):
        files = doomed["file"].unique()
        sizes = corpus.catalog["bytes"].filter(pc.is_in(corpus.catalog["file"], files))
        groups = [[name] for name in files.to_pylist()]
        replacement = Replacement("remove", groups, doomed["image_id"].to_pylist(), for_good=True)
        with track("Rewriting", pc.sum(sizes).as_py() / 1e6, "MB") as advance:
            if changed := replace_files(corpus, replacement, partial(engine.map, advance=advance)):
                return changed
        corpus = corpus.latest()
    return corpus


def _ids_named(corpus: Snapshot, globs: Sequence[str]) -> pa.Array:
    found = []
    for glob in globs:
        if not len(ids := corpus.ids_named([glob])):
            raise InputError(f"no image of {corpus.location} has a name that matches {glob}")
        _refuse_a_slip(corpus, glob, ids)
        found += ids.chunks
    return pa.concat_arrays(found)


def _refuse_a_slip(corpus: Snapshot, glob: str, ids: pa.ChunkedArray) -> None:
    """`*cat*` matches every photo below /vacation, which is surely not what was meant."""
    if "/" in glob:
        return
    sources = corpus.rows(ids.combine_chunks())["source"]
    if len(sources) < max(2, len(corpus.catalog)):
        return
    files = pc.replace_substring_regex(sources, "^.*/", "/")
    if not pc.all(matches(pa.table({"seen": files}), glob)).as_py():
        raise InputError(
            f"{glob} matches every image, through the name of a folder: use '*/FOLDER/*' or '*'"
            " if that is meant, or else a narrower pattern"
        )


def _ids_starting(corpus: Snapshot, prefixes: Sequence[str]) -> pa.Array:
    known = corpus.standing()["image_id"]
    found = []
    for prefix in (given.strip().lower() for given in prefixes):
        if not _ID.fullmatch(prefix):
            raise InputError(f"{prefix!r} is not an image id: give 8 to 64 of its hex digits")
        start, end = (bisect_left(known, edge, key=str) for edge in (prefix, prefix + "g"))
        if start == end:
            raise InputError(f"no image of {corpus.location} has the id {prefix}")
        if end - start > 1:
            raise InputError(f"{end - start} ids start with {prefix}: give more digits")
        found.append(known[start].as_py())
    return pa.array(found, pa.string())
