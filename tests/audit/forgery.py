"""Pastes pieces of pictures into others, and reads findings back."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

import patchspark
from tests.pictures import save

SIDES = ("top", "left", "bottom", "right")


def pasted(host, source, source_box, corner, scale=1.0, flipped=False):
    """The host with a piece of the source at `corner`, and the box that the piece covers."""
    top, left, bottom, right = source_box
    height, width = round((bottom - top) * scale), round((right - left) * scale)
    piece = Image.fromarray(source[top:bottom, left:right]).resize((width, height))
    row, col = corner
    forged = host.copy()
    forged[row : row + height, col : col + width] = np.asarray(piece)[:, :: -1 if flipped else 1]
    return forged, (row, col, row + height, col + width)


def laid(host, piece, corner, angle=0):
    """The host with a PIL image turned and laid at `corner`, and the box around that."""
    forged = Image.fromarray(host)
    piece = piece.convert("RGBA").rotate(angle, Image.Resampling.BICUBIC, expand=True)
    forged.paste(piece, corner[::-1], piece)
    return np.asarray(forged), (*corner, corner[0] + piece.height, corner[1] + piece.width)


def compressed(pixels, quality=60):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=quality)
    return np.asarray(Image.open(buffer))


def corpus_of(pictures, folder, **settings):
    for name, pixels in pictures.items():
        save(pixels, folder / "photos" / name, **settings)
    patchspark.ingest(folder / "photos", corpus=folder / "corpus", engine="threads")
    return folder / "corpus"


def findings(queries, corpus, **options):
    return patchspark.audit(queries, corpus=corpus, **options).findings.to_pylist()


def box_of(finding, prefix=""):
    return tuple(finding[prefix + side] for side in SIDES)


def pairs_of(rows):
    return sorted({(Path(row["query_image"]).name, source_of(row)) for row in rows})


def source_of(finding):
    return Path(finding["source"]).name
