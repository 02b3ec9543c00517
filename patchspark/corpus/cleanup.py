"""Deletes the strays that are shown to hold nothing of their own, and reports the others.

A stray may also be a live writer's, about to be committed. So a file can be committed only in the
epoch that its name gives, and is deleted only after a commit has ended that epoch. A live writer
that is overtaken in this way does its last step again. Safety rests on no clock or lock.
"""

import logging

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import no_rows
from patchspark.corpus.commit import Change, commit
from patchspark.corpus.erase import unerased
from patchspark.corpus.files import Author
from patchspark.corpus.schema import CATALOG
from patchspark.corpus.scrub import Scrub
from patchspark.corpus.snapshot import Snapshot
from patchspark.corpus.strays import Stray, find_strays
from patchspark.corpus.writer import Rewrite
from patchspark.errors import DamagedCorpusError

logger = logging.getLogger(__name__)


def tidy(corpus: Snapshot, *, thorough: bool = False) -> Snapshot:
    """The last step of a verb that writes.

    Only a `thorough` one touches the files that earlier versions of the table need, or that other
    writers made; it also erases removed images from the strays that stay.
    """
    corpus = sweep(corpus, thorough=thorough)
    if left := strays_to_report(corpus):
        copies = (stray.only_copies() for stray in left if stray.rows)
        lacking = pa.concat_tables([no_rows(CATALOG), *copies])["image_id"]
        logger.warning(
            f"Kept data files that are not in the table: {len(left):,}, such as {left[0].name}."
            f" Images in them that the corpus lacks: {len(lacking.unique()):,}."
            " See `patchspark repair`."
        )
    if not thorough and len(unerased(corpus)):
        logger.warning("Delta readers still see removed images: `patchspark compact` erases them.")
    return corpus


def sweep(corpus: Snapshot, *, thorough: bool = False) -> Snapshot:
    if find_strays(corpus):
        corpus = corpus.latest()
    strays = find_strays(corpus)
    if any(stray.may_be_committed and stray.seems_abandoned() for stray in strays):
        corpus = end_epoch(corpus)
        strays = find_strays(corpus)
    for stray in strays:
        is_our_leftover = stray.author and stray.name not in corpus.state.dropped
        if (thorough or is_our_leftover) and not stray.may_be_committed:
            _clear(stray, thorough)
    return corpus


def end_epoch(corpus: Snapshot) -> Snapshot:
    epoch = corpus.manifest.epoch
    while corpus.manifest.epoch == epoch:
        corpus = commit(corpus, Change(operation="sweep", ends_epoch=True)) or corpus.latest()
    return corpus


def strays_to_report(corpus: Snapshot) -> list[Stray]:
    """Those that no version needs and no other process is at work on, unless they are spare."""
    us = Author.here(corpus.manifest.epoch)
    return [
        stray
        for stray in find_strays(corpus)
        if not stray.was_dropped
        and (stray.author in (None, us) or not stray.may_be_committed)
        and not stray.is_torn()
        and (stray.author != us or stray.rows is None or len(stray.only_copies()))
    ]


def _clear(stray: Stray, erase_removed: bool) -> None:
    if stray.is_torn():
        stray.delete()
    if stray.rows is None or not stray.fits_the_table():
        return
    stray.marker.remove()
    needed = _unproven(stray)
    holds_removed = len(stray.kept_rows()) < len(stray.rows)
    if len(needed) and not (erase_removed and holds_removed):
        return
    corpus = stray.corpus
    if len(needed):
        try:  # As of an ended epoch, so that the copy too is a stray at once.
            author = Author.here(max(corpus.manifest.epoch - 1, 0))
            Rewrite(corpus.location, author)(needed, lambda amount: None)
        except DamagedCorpusError:
            return
    # Reading takes a while, in which a RESTORE may have brought the file back.
    if stray.name not in corpus.latest().files:
        stray.delete()


def _unproven(stray: Stray) -> pa.Table:
    """The rows that were not removed, and of which the table has no copy that reads back whole."""
    rows = stray.kept_rows()
    copies = stray.corpus.rows(rows["image_id"].drop_null())
    damaged = Scrub(stray.corpus.location, carry_on=True)(copies, lambda amount: None)
    sound = copies["image_id"].filter(pc.invert(pc.is_in(copies["image_id"], damaged["image_id"])))
    return rows.filter(pc.invert(pc.is_in(rows["image_id"], sound)))
