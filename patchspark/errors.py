"""Failures that patchspark can explain in one line."""


class PatchsparkError(Exception):
    """A failure whose message names the cause. The command exits with status 1."""


class InputError(PatchsparkError, ValueError):
    """Bad input or options; the message names the cause and the fix. Exit status 2."""


class NoImagesError(InputError):
    """The sources of an ingest hold nothing that could be an image."""


class DamagedCorpusError(PatchsparkError):
    """A file of the corpus is missing or does not hold the bytes that were stored."""


class UndecodableImageError(PatchsparkError):
    """A stored image has its bytes, and they do not decode. A pass skips it, and names it."""
