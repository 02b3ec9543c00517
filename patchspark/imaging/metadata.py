"""Carries a file's metadata over to a resampled picture, as settings for Pillow's writers."""

import re
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image, PngImagePlugin

from patchspark.imaging.density import Density

_TIFF_LAYOUT = frozenset(
    (254, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 317, 320, 322, 323, 324, 325, 330)
) | frozenset((338, 339, 347, 529, 530, 531, 532, 34675))
"""The tags that say how a TIFF's samples are stored, which the writer must set afresh."""
_INCH = 2
_XMP_KEY = "XML:com.adobe.xmp"
_XMP_ORIENTATION = re.compile(rb"""(tiff:Orientation(?:=["']|>))\d""")
_JPEG_MARKERS = {"APP1": b"\xff\xe1", "APP13": b"\xff\xed"}
_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/"


def carried(
    image: Image.Image, size: tuple[int, int], density: Density | None, *, upright: bool
) -> dict[str, Any]:
    """All but the colour profile, for a picture of this (width, height) and density.

    With `upright`, the picture has been turned already, so viewers must not turn it again.
    """
    settings = {name: image.info[name] for name in ("xmp", "comment") if image.info.get(name)}
    if upright and "xmp" in settings:
        settings["xmp"] = _XMP_ORIENTATION.sub(rb"\g<1>1", settings["xmp"])
    if density:
        settings["dpi"] = density.across, density.down
    with suppress(Exception):  # Viewers show a photo whose EXIF block is broken, and so do we.
        if exif := image.getexif():
            settings["exif"] = _updated_exif(exif, size, density, upright)
    return settings


def jpeg_segments(image: Any) -> bytes:
    """IPTC captions and the overflow of a long XMP, which Pillow reads but does not write."""
    return b"".join(
        _JPEG_MARKERS[name] + (len(data) + 2).to_bytes(2) + data
        for name, data in image.applist
        if name == "APP13" or (name == "APP1" and data.startswith(_EXTENDED_XMP))
    )


def png_chunks(image: Image.Image, settings: dict[str, Any]) -> PngImagePlugin.PngInfo:
    """A PNG's own text and colour chunks, and those of the `settings` that PNG holds as text."""
    chunks = PngImagePlugin.PngInfo()
    texts = dict(getattr(image, "text", {}))
    if "xmp" in settings:
        texts[_XMP_KEY] = PngImagePlugin.iTXt(settings["xmp"].decode(errors="replace"), "", "")
    if isinstance(comment := settings.get("comment"), bytes):
        texts["Comment"] = comment.decode(errors="replace")
    for key, text in texts.items():
        chunks.add_text(key, text)
    if image.format == "PNG":
        for kind, name in ((b"gAMA", "gamma"), (b"cHRM", "chromaticity")):
            if values := image.info.get(name):
                values = values if isinstance(values, tuple) else (values,)
                chunks.add(kind, b"".join(round(value * 1e5).to_bytes(4) for value in values))
        if "srgb" in image.info:
            chunks.add(b"sRGB", bytes([image.info["srgb"]]))
    return chunks


def _updated_exif(
    exif: Image.Exif, size: tuple[int, int], density: Density | None, upright: bool
) -> bytes:
    tags = ExifTags.Base
    for tag in _TIFF_LAYOUT.intersection(exif):
        del exif[tag]
    if upright and tags.Orientation in exif:
        exif[tags.Orientation] = 1
    if density and tags.XResolution in exif:
        exif[tags.XResolution], exif[tags.YResolution] = density.across, density.down
        exif[tags.ResolutionUnit] = _INCH
    elif exif.get(tags.XResolution) != exif.get(tags.YResolution):
        exif[tags.XResolution] = exif[tags.YResolution] = 1
    camera = exif.get_ifd(ExifTags.IFD.Exif) if ExifTags.IFD.Exif in exif else {}
    if tags.ExifImageWidth in camera:
        camera[tags.ExifImageWidth], camera[tags.ExifImageHeight] = size
    return exif.tobytes()
