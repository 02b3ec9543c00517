"""`--include` and `--exclude`, applied to what was listed."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from patchspark.corpus.globs import matches, no_match
from patchspark.corpus.names import as_seen
from patchspark.corpus.sources.containers import is_archive
from patchspark.corpus.sources.items import Item, Listing, is_photo, items_of
from patchspark.corpus.sources.tables import is_table
from patchspark.options.ingest import IngestOptions

logger = logging.getLogger(__name__)


def split_excluded(archives: list[Item], options: IngestOptions) -> tuple[Listing, list[Item]]:
    """The archives that are excluded as a whole, and so need not be opened; and the others."""
    if not (archives and options.exclude):
        return Listing.join([]), archives
    items = Listing.of(archives, ()).items
    excluded = _matching(as_seen(items), options.exclude)
    return Listing(items.filter(excluded)), items_of(items.filter(~excluded))


def chosen(listing: Listing, options: IngestOptions) -> Listing:
    """A pattern that matches nothing gets a notice."""
    items = listing.items
    if not (len(items) and (options.include or options.exclude)):
        return listing
    names = as_seen(items)
    wanted = ~_matching(names, options.exclude, "--exclude")
    if options.include:
        # What could not be listed may have held what is wanted.
        unlisted = items["problem"].is_valid().to_numpy()
        unlisted[unlisted] = [not is_photo(item) for item in items_of(items.filter(unlisted))]
        wanted &= _matching(names, options.include, "--include") | unlisted
    left_out = Counter(
        "filtered" if is_photo(item) or is_archive(item.name) or is_table(item.name) else "ignored"
        for batch in items.filter(~wanted).to_batches(4096)
        for item in items_of(batch)
    )
    return Listing(items.filter(wanted), listing.left_out + left_out)


def _matching(names: pa.Table, globs: Sequence[str], flag: str | None = None) -> np.ndarray:
    found = np.zeros(len(names), bool)
    for glob in globs:
        mask = matches(names, glob).to_numpy()
        if flag and not mask.any():
            logger.warning("%s: %s", flag, no_match(names, glob))
        found |= mask
    return found
