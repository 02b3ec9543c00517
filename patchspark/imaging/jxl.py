"""JPEG XL, through the libjxl that imagecodecs carries.

imagecodecs' own function tells neither the colour space nor, before decoding, the size.
"""

import ctypes
import struct
from functools import cache

import numpy as np

from patchspark.imaging.cicp import Cicp
from patchspark.imaging.header import UnreadableImageError, check_size

# From libjxl's decode.h, types.h and color_encoding.h.
_BASIC_INFO, _COLOUR_ENCODING, _FULL_IMAGE, _NEEDS_BUFFER = 0x40, 0x100, 0x1000, 5
_AS_LABELLED, _OF_THE_PIXELS = 0, 1
_TYPES = {1: 2, 2: 3}
"""By the bytes in a sample."""
_INFO = struct.Struct("4x 4I 32x I 4x I")
"""Width, height, bits, bits of exponent, colour channels and bits of alpha."""
_ENCODING = struct.Struct("4x I 16x I 52x I")
"""White point, primaries and transfer function. Their codes are mostly H.273's."""
_D65, _CUSTOM, _P3, _DISPLAY_P3, _GAMMA = 1, 2, 11, 12, 65535
_LINEAR = Cicp(1, 8), Cicp(0, 8)
"""With sRGB's primaries, and grey."""
_STRUCT_BYTES = 1024


class _PixelFormat(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint32) for name in ("channels", "type", "endianness")),
        ("align", ctypes.c_size_t),
    )


def read_jxl(content: bytes) -> tuple[np.ndarray, Cicp | bytes]:
    """The first frame, upright, as (height, width, 1 to 4); and its colour space or profile."""
    libjxl = _libjxl()
    decoder = ctypes.c_void_p(libjxl.JxlDecoderCreate(None))

    def read_until(event: int) -> None:
        if libjxl.JxlDecoderProcessInput(decoder) != event:
            raise UnreadableImageError("the file is damaged or cut short")

    try:
        libjxl.JxlDecoderSubscribeEvents(decoder, _BASIC_INFO | _COLOUR_ENCODING | _FULL_IMAGE)
        libjxl.JxlDecoderSetUnpremultiplyAlpha(decoder, True)
        libjxl.JxlDecoderSetInput(decoder, content, ctypes.c_size_t(len(content)))
        read_until(_BASIC_INFO)
        info = ctypes.create_string_buffer(_STRUCT_BYTES)
        libjxl.JxlDecoderGetBasicInfo(decoder, info)
        width, height, bits, exponent_bits, colours, alpha_bits = _INFO.unpack_from(info)
        check_size(width, height)
        read_until(_COLOUR_ENCODING)
        space = _codes(decoder, _OF_THE_PIXELS) or _profile(decoder)
        # imagecodecs labels all 16-bit samples as linear, whatever they are.
        if not exponent_bits and _codes(decoder, _AS_LABELLED) in _LINEAR:
            space = b""
        is_deep = bits > 8 or (isinstance(space, Cicp) and not space.is_srgb)
        samples = np.empty((height, width, colours + bool(alpha_bits)), "u2" if is_deep else "u1")
        layout = ctypes.byref(_PixelFormat(samples.shape[2], _TYPES[samples.itemsize]))
        read_until(_NEEDS_BUFFER)
        size = ctypes.c_size_t(samples.nbytes)
        libjxl.JxlDecoderSetImageOutBuffer(decoder, layout, samples.ctypes, size)
        read_until(_FULL_IMAGE)
        return samples, space
    finally:
        libjxl.JxlDecoderDestroy(decoder)


def _codes(decoder: ctypes.c_void_p, target: int) -> Cicp | None:
    encoding = ctypes.create_string_buffer(_STRUCT_BYTES)
    if _libjxl().JxlDecoderGetColorAsEncodedProfile(decoder, target, encoding):
        return None
    white, primaries, transfer = _ENCODING.unpack_from(encoding)
    if primaries == _CUSTOM or transfer == _GAMMA:
        return None
    return Cicp(_DISPLAY_P3 if (primaries, white) == (_P3, _D65) else primaries, transfer)


def _profile(decoder: ctypes.c_void_p) -> bytes:
    size = ctypes.c_size_t()
    _libjxl().JxlDecoderGetICCProfileSize(decoder, _OF_THE_PIXELS, ctypes.byref(size))
    profile = ctypes.create_string_buffer(size.value)
    _libjxl().JxlDecoderGetColorAsICCProfile(decoder, _OF_THE_PIXELS, profile, size)
    return profile.raw


@cache
def _libjxl() -> ctypes.CDLL:
    """The extension module is linked to libjxl, so the library's symbols are found through it."""
    from imagecodecs import _jpegxl

    library = ctypes.CDLL(_jpegxl.__file__)
    library.JxlDecoderCreate.restype = ctypes.c_void_p
    return library
