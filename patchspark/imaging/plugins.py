"""Pillow's file readers, made deaf to the settings that the host program has given Pillow.

Those settings are globals, so changing them, even for a moment, would change the host too.
"""

import importlib
import sys
from functools import cache
from typing import Any

from PIL import ExifTags, Image, ImageFile

_STRICT = "patchspark"
_DAMAGED = "its image data is damaged, or of an unsupported kind"
_PLUGINS = {"JPEG2000": "Jpeg2K", "WEBP": "WebP"}


@cache
def reader_of(format: str) -> type[ImageFile.ImageFile]:
    """The class that opens a stream. Unlike `Image.open`, it applies no pixel limit."""
    if format == "HEIF":
        from pillow_heif import HeifImageFile

        return type("HeifImageFile", (_StrictHeif, HeifImageFile), {})
    name = _PLUGINS.get(format, format.title())
    plugin = getattr(importlib.import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")
    Image.register_decoder(_STRICT, _StrictDecoder)  # type: ignore[arg-type]
    return type(plugin.__name__, (_OWN_HABITS.get(format, _Strict), plugin), {})


class _Strict(ImageFile.ImageFile):
    def load_prepare(self) -> None:
        super().load_prepare()
        self.tile = [
            # libtiff's errors are never passed over.
            tile
            if tile.codec_name == "libtiff"
            else tile._replace(codec_name=_STRICT, args=(tile.codec_name, tile.args))
            for tile in self.tile
        ]


class _StrictJpeg(_Strict):
    def load_read(self, read_bytes: int) -> bytes:
        """All at once, which frees the GIL for the whole decode, and with no made-up end."""
        return self.fp.read() if self.fp else b""


class _StrictTiff(_Strict):
    tag_v2: Any

    def load_prepare(self) -> None:
        """Pillow would hold the size against its own limit before making room for it."""
        size = self.tag_v2[ExifTags.Base.ImageWidth], self.tag_v2[ExifTags.Base.ImageLength]
        self.im = Image.new(self.mode, size).im
        super().load_prepare()


class _StrictHeif(ImageFile.ImageFile):
    _is_filled = False

    def frombytes(self, *arguments: Any, **keywords: Any) -> None:
        super().frombytes(*arguments, **keywords)
        self._is_filled = True

    def load(self) -> Any:
        pixels = super().load()
        if not self._is_filled:
            raise OSError(_DAMAGED)
        return pixels


_OWN_HABITS = {"JPEG": _StrictJpeg, "TIFF": _StrictTiff}


class _StrictDecoder:
    """Raises the errors that `ImageFile.LOAD_TRUNCATED_IMAGES` would have `load` pass over."""

    def __init__(self, mode: str, codec: str, arguments: Any, *settings: Any) -> None:
        if not isinstance(arguments, tuple):
            arguments = () if arguments is None else (arguments,)
        make = Image.DECODERS.get(codec) or getattr(Image.core, f"{codec}_decoder")
        self._decoder = make(mode, *arguments, *settings)
        self._is_finished = False
        self._handled_outside = sys.exception()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._decoder, name)

    def decode(self, data: bytes) -> tuple[int, int]:
        consumed, error = self._decoder.decode(data)
        if error < 0 and (consumed < 0 or self._decoder.pulls_fd):
            raise OSError(_DAMAGED)
        self._is_finished = consumed < 0 or self._decoder.pulls_fd
        return consumed, error

    def cleanup(self) -> None:
        self._decoder.cleanup()
        if not self._is_finished and sys.exception() is self._handled_outside:
            raise OSError("image file is truncated")
