"""Lists a plain folder as an ingest would, and reads the files that are not yet known."""

import hashlib
import json
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import joined, no_rows
from patchspark.corpus.folder_cache import FACTS, FILES, FolderCache
from patchspark.corpus.runs import runs_within
from patchspark.corpus.sources.archives import ListArchives
from patchspark.corpus.sources.files import OPENING_COST, FetchError, read_files, reason_of
from patchspark.corpus.sources.items import ITEMS, Item, Listing, items_of
from patchspark.corpus.sources.survey import survey_sources
from patchspark.errors import NoImagesError
from patchspark.imaging.decode import validate
from patchspark.imaging.header import UnreadableImageError
from patchspark.imaging.recognise import RAW_EXTENSIONS, extension_of
from patchspark.options.engine import EngineOptions
from patchspark.options.ingest import IngestOptions
from patchspark.progress import Advance, track
from patchspark.storage.location import Location
from patchspark.storage.output import RUN_FILE

logger = logging.getLogger(__name__)

_THREADS = 8
_TASK_BYTES = 8 * 10**6


def scan_folder(folder: Location, cache: FolderCache) -> tuple[pa.Table, bool]:
    """Rows of `FILES`, and whether they will hold for as long as no file changes."""
    items = _list(folder, cache)
    facts, count = _facts(items, cache), len(items)
    columns = {
        **{name: facts[name] for name in ("image_id", "format", "width", "height", "bytes")},
        "source": items["name"],
        "path": items["path"],
        "metadata": items["metadata"],
        # `row` is the place in the listing, so that storage order reads an archive forwards.
        "file": pa.repeat("", count),
        "row_group": np.zeros(count),
        "row": np.arange(count),
        "removed": np.zeros(count, bool),
        "reason": facts["reason"],
        "item": items.to_struct_array(),
    }
    # What has no stamp, such as a broken link, fails without being read.
    lasts = pc.all(pc.or_(facts["lasts"], pc.equal(items["stamp"], "")), min_count=0).as_py()
    return pa.table(columns).select(FILES.names).cast(FILES), lasts


def _list(folder: Location, cache: FolderCache) -> pa.Table:
    """In the order of an ingest: loose files, and then the members of each archive."""
    try:
        survey = survey_sources([folder], cache.folder, IngestOptions())
    except NoImagesError:
        return no_rows(ITEMS)
    loose = survey.listing.items
    results = _our_files(folder, loose)
    if len(results):
        logger.info("Passing over the results of earlier runs, such as %s.", results[0])
    loose = loose.filter(pc.invert(pc.is_in(loose["name"], results)))
    unwanted = set(results.to_pylist())
    archives = [archive for archive in survey.archives if archive.name not in unwanted]
    members = cache.members(archives, _list_archives) if archives else no_rows(ITEMS)
    is_notes = pc.equal(members["name"], "")
    notes = members["metadata"].filter(is_notes).to_pylist()
    parts = [Listing(no_rows(ITEMS), takeout=json.loads(each)) for each in notes]
    return Listing.join(
        [Listing(loose), Listing(members.filter(pc.invert(is_notes))), *parts]
    ).items


def _our_files(folder: Location, items: pa.Table) -> pa.Array:
    """The files that earlier runs wrote below the folder, which are no part of its photos."""
    found: list[str] = []
    for name in items["name"].filter(pc.ends_with(items["name"], f"/{RUN_FILE}")).to_pylist():
        result = Location.of(name).parent
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            run = json.loads((result / RUN_FILE).read_bytes())
            if run["patchspark_format"] and not _is_a_collection(result, run, folder):
                found += [str(result / file) for file in run["files"]]
    unfinished = pc.match_substring(items["path"], ".patchspark-unfinished/")
    return pa.array(found + items["name"].filter(unfinished).to_pylist(), pa.large_string())


def _is_a_collection(result: Location, run: dict, folder: Location) -> bool:
    """An export is one, as is a result that is itself named as the corpus.

    But not if the plain folder that it was made from is being read too.
    """
    is_of_a_folder = run.get("corpus") and run.get("corpus_version") is None
    origin = f"{Location.of(run['corpus']).real()}/" if is_of_a_folder else ""
    if result == folder:
        return origin != f"{folder.real()}/"
    return run["verb"] == "export" and not origin.startswith(f"{folder.real()}/")


def _list_archives(archives: Sequence[Item]) -> list[pa.Table]:
    """A nameless row holds an archive's Takeout sidecars, whose photos may be in another."""

    def rows(archive: Item) -> pa.Table:
        listing = ListArchives(())([archive], advance)
        notes = Listing.of([Item("", metadata=json.dumps(listing.takeout))], ())
        return pa.concat_tables([listing.items, notes.items])

    with track("Listing", len(archives), "archives") as advance, _pool() as pool:
        return list(pool.map(rows, archives))


def _facts(items: pa.Table, cache: FolderCache) -> pa.Table:
    """A row of `FACTS` for each item."""
    keys, known = joined(items["name"], items["stamp"]), cache.facts()
    is_current = pc.is_in(joined(known["name"], known["stamp"]), keys)
    parts, is_stale = [known.filter(is_current)], not pc.all(is_current, min_count=0).as_py()
    new = items.filter(pc.invert(pc.is_in(keys, joined(known["name"], known["stamp"]))))
    try:
        if len(new):
            _examine_all(items_of(new), parts)
    finally:  # What an interrupted run has read need not be read again.
        facts = pa.concat_tables(parts)
        lasting = facts.filter(facts["lasts"])
        if is_stale or len(lasting) > len(parts[0]):
            cache.keep_facts(lasting)
    return facts.take(pc.index_in(keys, joined(facts["name"], facts["stamp"])))


def _examine_all(items: list[Item], found: list[pa.Table]) -> None:
    def cost(run: list[Item]) -> int:
        return sum(item.size + OPENING_COST for item in run)

    # A compressed archive can be read only from its start, so one task takes all of it.
    streams = groupby(enumerate(items), lambda pair: pair[1].file if pair[1].lead else pair[0])
    runs = runs_within(([item for _, item in run] for _, run in streams), cost, _TASK_BYTES)
    tasks = [[item for stream in run for item in stream] for run in runs]
    with track("Indexing", len(items), "files") as advance, _pool() as pool:
        for facts in pool.map(lambda task: _examine(task, advance), tasks):
            found.append(facts)


def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(EngineOptions().cores, _THREADS))


def _examine(items: list[Item], advance: Advance) -> pa.Table:
    rows = []
    for number, content in read_files(enumerate(items)):
        item = items[number]
        rows.append({"name": item.name, "stamp": item.stamp, **_describe(item, content)})
        advance(1)
    return pa.Table.from_pylist(rows, FACTS)


def _describe(item: Item, content: bytes | FetchError | None) -> dict:
    if content is None:
        return {"lasts": True}
    if isinstance(content, FetchError):
        is_raw = extension_of(item.name) in RAW_EXTENSIONS and not item.problem
        return {"reason": reason_of(content), "lasts": is_raw}
    try:
        found = validate(content)
    except (UnreadableImageError, MemoryError) as error:
        return {"reason": reason_of(error), "lasts": not isinstance(error, MemoryError)}
    image_id = hashlib.sha256(content).hexdigest()
    return {"image_id": image_id, "bytes": len(content), "lasts": True, **vars(found)}
