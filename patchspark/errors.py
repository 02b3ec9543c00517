"""Failures that patchspark can explain in one line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

OPTIONAL_LIBRARIES = ("torch", "torchvision", "timm", "petastorm", "huggingface_hub")

# What is in backticks is a command, and stays one.
_FLAG = re.compile(r"`[^`]*`|(?<![^\s(])(?:--([a-z][a-z-]*[a-z])|-(k))(?![\w/-]|\.\w)")
_is_command = False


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


def missing_library(name: str) -> InputError:
    return InputError(f"this needs {name}: install patchspark's `aspect` extra")


@contextmanager
def running_command() -> Iterator[None]:
    """Messages are written for the command line, and in this block they stay so."""
    global _is_command
    _is_command = True
    try:
        yield
    finally:
        _is_command = False


@contextmanager
def naming_keywords() -> Iterator[None]:
    """An error that leaves the block for a Python caller says `patch_size` for --patch-size."""

    def keyword(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        return f"`{name.replace('-', '_')}`" if name else found[0]

    try:
        yield
    except PatchsparkError as error:
        if not _is_command and error.args and isinstance(error.args[0], str):
            error.args = (_FLAG.sub(keyword, error.args[0]), *error.args[1:])
        raise
