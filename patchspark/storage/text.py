"""Text that people wrote."""

import os

import webencodings

from patchspark.errors import InputError
from patchspark.storage.location import Location


def read_text(file: Location) -> str:
    """A UTF-8 file, or a UTF-16 one with its byte-order mark, as Windows saves them."""
    try:
        return str(webencodings.decode(file.read_bytes(), "utf-8", errors="strict")[0])
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror or error}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file} is not UTF-8 text (line {line}): save it as UTF-8") from None


def printable(name: str) -> str:
    """A file name as valid Unicode: bytes that are not UTF-8 are shown as escapes."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
