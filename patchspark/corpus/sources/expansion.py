"""Keeps what an archive unpacks to in proportion to its size. Photos barely pack at all."""

from patchspark.corpus.sources.containers import Member
from patchspark.corpus.sources.files import MAX_FILE_BYTES, TOO_LARGE

_RATIO = 100
_FREE_BYTES = 32 * 10**6
"""What one member may unpack to whatever its packed size; all together, twice that."""
_TEXT_RATIO = 20
_FREE_MEMBERS = 50_000
_BYTES_A_MEMBER = 50
_REMEDY = "unpack it yourself if that is meant"


class ExpansionError(Exception):
    """A whole archive is past a limit."""


class ExpansionLimits:
    """Shared by a file of `size` bytes and the archives inside it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._members = self._bytes = self._text = 0

    def admit(self, member: Member) -> str | None:
        """Why this one member must not be unpacked, if it can be passed over."""
        self._members += 1
        if self._members > (limit := _FREE_MEMBERS + self._size // _BYTES_A_MEMBER):
            raise self._past(f"{limit:,} members")
        self.keep_text(len(member.name))
        if member.packed_size is not None and member.size > _FREE_BYTES:
            packed = min(member.packed_size, self._size)
            if member.size > _RATIO * packed:
                reason = f"it unpacks to more than the limit of {_RATIO} times its size: {_REMEDY}"
                return TOO_LARGE if member.size > MAX_FILE_BYTES else reason
        self._bytes += member.size
        if self._bytes > (limit := 2 * _FREE_BYTES + _RATIO * self._size):
            raise self._past(f"{limit // 10**6:,} MB")
        return None

    def keep_text(self, size: int) -> None:
        """Names, sidecars and metadata stay in memory, so they have a lower limit."""
        self._text += size
        if self._text > (limit := _FREE_BYTES + _TEXT_RATIO * self._size):
            raise self._past(f"{limit // 10**6:,} MB of names and sidecars")

    def _past(self, limit: str) -> ExpansionError:
        return ExpansionError(
            f"it unpacks to more than {limit}, the limit for its {self._size:,} bytes: {_REMEDY}"
        )
