"""The data files that lie in a corpus's folder without being in its table.

They come from killed runs, retried tasks, other Delta writers, and logs that were rolled back. So
that a file is not in the log never shows that it is junk: it may hold the only copy of a photo.
"""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.actions import LOST_TAG
from patchspark.corpus.describe import describe_files
from patchspark.corpus.files import ABANDONED_SECONDS, MARKER_SUFFIX, Author, marker_of
from patchspark.corpus.protocol import columns_of
from patchspark.corpus.reader import open_data_file
from patchspark.corpus.snapshot import Snapshot
from patchspark.errors import DamagedCorpusError
from patchspark.storage.location import Location


@dataclass(frozen=True)
class Stray:
    corpus: Snapshot
    name: str

    @property
    def file(self) -> Location:
        return self.corpus.location / self.name

    @property
    def marker(self) -> Location:
        return self.corpus.location / marker_of(self.name)

    @property
    def author(self) -> Author | None:
        return Author.of(self.name)

    @property
    def was_dropped(self) -> bool:
        """Whether a commit took it out on purpose. Earlier versions of the table still need it."""
        removal = self.corpus.state.dropped.get(self.name)
        return removal is not None and LOST_TAG not in (removal.get("tags") or {})

    @property
    def may_be_committed(self) -> bool:
        """Of our own files this is certain. Another writer is given a day."""
        if self.name in self.corpus.state.dropped:
            return False
        return (
            self.author.epoch >= self.corpus.manifest.epoch if self.author else not self._is_old()
        )

    def seems_abandoned(self) -> bool:
        """Whether its writer, one of ours, seems to be gone."""
        author, epoch = self.author, self.corpus.manifest.epoch
        return bool(author and (author.epoch > epoch or author.has_exited() or self._is_old()))

    @cached_property
    def rows(self) -> pa.Table | None:
        """Its rows of the catalog. None if it cannot be read."""
        with suppress(DamagedCorpusError):
            return describe_files(self.corpus.location, [self.name])
        return None

    def is_torn(self) -> bool:
        """Whether its writer never finished it, so that no commit can ever have named it."""
        return self.rows is None and self.marker.exists()

    def fits_the_table(self) -> bool:
        """Whether a readable file can have been one of the table's, rather than a user's own."""
        if self.author or self.name in self.corpus.state.dropped:
            return True
        names: set[str] = set()
        with suppress(DamagedCorpusError), open_data_file(self.file) as parquet:
            names = set(parquet.schema_arrow.names)
        return "content" in names and names <= {c["name"] for c in columns_of(self.corpus.state)}

    def kept_rows(self) -> pa.Table:
        """Those of a readable file that were not removed."""
        assert self.rows is not None
        return self.rows.filter(
            pc.invert(pc.is_in(self.rows["image_id"], self.corpus.removals.ids))
        )

    def only_copies(self) -> pa.Table:
        """Those of the kept rows that the corpus lacks."""
        rows = self.kept_rows()
        return rows.filter(pc.invert(pc.is_in(rows["image_id"], self.corpus.stored_ids())))

    def delete(self) -> None:
        self.file.remove()
        self.marker.remove()

    def _is_old(self) -> bool:
        with suppress(FileNotFoundError):
            modified = self.file.filesystem.modified(self.file.path)
            return time.time() - modified.timestamp() > ABANDONED_SECONDS
        return False


def find_strays(corpus: Snapshot) -> list[Stray]:
    names = {
        name[1 : -len(MARKER_SUFFIX)] if name.endswith(MARKER_SUFFIX) else name
        for name in corpus.location.names()
    }
    data = (name for name in names if name.endswith(".parquet") and name[0] not in "._")
    return [Stray(corpus, name) for name in sorted(set(data) - corpus.files)]
