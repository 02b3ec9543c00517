"""Deletes the data files that no commit names: those of killed runs and of retried tasks.

Such a file may also be a live writer's, about to be committed. So a file can be committed only
in the epoch that its name gives, and is deleted only after a commit has ended that epoch. A live
writer that is overtaken in this way does its last step again. Safety rests on no clock or lock.
"""

import time
from contextlib import suppress

from patchspark.corpus.commit import Change, commit
from patchspark.corpus.files import Author
from patchspark.corpus.table import Snapshot

_ABANDONED_SECONDS = 24 * 3600


def sweep(corpus: Snapshot) -> None:
    """Delete the stray files of ended epochs."""
    for name, author in _strays(corpus).items():
        if author.epoch < corpus.manifest.epoch:
            (corpus.location / name).remove()


def sweep_abandoned(corpus: Snapshot) -> Snapshot:
    """Like `sweep`, after ending the epoch if a stray's writer seems to be gone."""
    if any(
        author.epoch == corpus.manifest.epoch and (author.has_exited() or _is_old(corpus, name))
        for name, author in _strays(corpus).items()
    ):
        corpus = commit(corpus, Change(operation="sweep", ends_epoch=True)) or corpus.latest()
    sweep(corpus)
    return corpus


def sweep_foreign(corpus: Snapshot) -> int:
    """Delete other writers' files that the log has dropped. Gives the number that it never named.

    Those may be about to be committed, so only their writer can tell when they may go.
    """
    foreign = {
        name for name in _unused(corpus) if name.endswith(".parquet") and not Author.of(name)
    }
    if not foreign:
        return 0
    commits = corpus.history(corpus.version + 1)
    dropped = foreign.intersection(name for earlier in commits for name in earlier.dropped)
    # Reading the log takes a while, in which a RESTORE may have brought some of them back.
    for name in dropped - corpus.latest().files:
        (corpus.location / name).remove()
    return len(foreign - dropped)


def _strays(corpus: Snapshot) -> dict[str, Author]:
    return {name: author for name in _unused(corpus) if (author := Author.of(name))}


def _unused(corpus: Snapshot) -> set[str]:
    live = corpus.files
    return set(corpus.location.names()).difference(live)


def _is_old(corpus: Snapshot, name: str) -> bool:
    file = corpus.location / name
    with suppress(FileNotFoundError):
        return time.time() - file.filesystem.modified(file.path).timestamp() > _ABANDONED_SECONDS
    return False
