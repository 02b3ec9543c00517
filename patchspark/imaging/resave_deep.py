"""Writes 16-bit colour PNG and TIFF files, which Pillow would cut to 8 bits."""

import io

import numpy as np
import tifffile

_PNG_HEADER_END = 33
_TIFF_NOTES = ("Make", "Model", "DateTime", "Artist", "Copyright", "XMP")


def deep_png(template: bytes, samples: np.ndarray) -> bytes:
    """uint16 `samples`, with the metadata of `template`: a one-pixel file that Pillow wrote."""
    from imagecodecs import png_encode

    # Only a copy is sure to have a stride along an axis of one channel, which the encoder needs.
    plain = bytes(png_encode(samples.copy(), level=2))
    metadata = template[_PNG_HEADER_END : template.rindex(b"IDAT") - 4]
    return plain[:_PNG_HEADER_END] + metadata + plain[plain.index(b"IDAT", _PNG_HEADER_END) - 4 :]


def deep_tiff(content: bytes, samples: np.ndarray, profile: bytes | None) -> bytes:
    """Upright `samples` as square pixels, with the main tags of the TIFF file `content`."""
    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        page = tiff.pages.first
        notes = [page.tags[name].astuple() for name in _TIFF_NOTES if name in page.tags]
        saved = io.BytesIO()
        tifffile.imwrite(
            saved,
            samples if samples.shape[2] > 1 else samples[..., 0],
            photometric="rgb" if samples.shape[2] > 2 else "minisblack",
            extrasamples=["unassalpha"] if samples.shape[2] in (2, 4) else None,
            compression="zlib",
            iccprofile=profile,
            resolution=(max(page.resolution),) * 2,
            resolutionunit=page.resolutionunit,
            description=page.description or None,
            metadata=None,
            extratags=notes,
        )
    return saved.getvalue()
