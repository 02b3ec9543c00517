"""Renders a template into one HTML file that needs no network."""

import base64
import re
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from patchspark.imaging.encode import encode, to_uint8
from patchspark.imaging.resize import shrink

_TEMPLATES = Environment(
    loader=PackageLoader("patchspark.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def short_name(name: object) -> str:
    """People pass reports on, so a path shows no more than its file and that file's folder."""
    text = str(name)
    if not re.match(r"/|~|\w+://", text):
        return text
    *folders, file = (text.partition("?")[0] if "://" in text else text).rstrip("/").split("/")
    is_telling = folders[-2:-1] in (["home"], ["Users"], ["user"], [""])  # A person, or a host.
    return file if is_telling or not folders else f"{folders[-1]}/{file}".lstrip("/")


def _without_folders(sentence: object) -> str:
    return re.sub(r"(?<![^\s(])(?:\w+://[^/\s]*)?/(?:[^/\n]*[^/\s]/)+", "", str(sentence))


_TEMPLATES.filters |= {"count": "{:,.0f}".format, "name": short_name, "names": _without_folders}


def render(template: str, **values: Any) -> bytes:
    """Fill in a template that extends `base.html`. Every value is escaped."""
    return _TEMPLATES.get_template(template).render(**values).encode(errors="backslashreplace")


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def pixels_uri(pixels: np.ndarray) -> str:
    """A lossless picture, for crops in which each pixel matters."""
    return data_uri(encode(pixels), "image/png")


def photo_uri(pixels: np.ndarray, max_side: int = 1024) -> str:
    """A compact picture of an RGB photo, reduced to fit `max_side`."""
    reduced = shrink(to_uint8(pixels), max_side)
    return data_uri(encode(reduced, "JPEG", quality=90, subsampling=0), "image/jpeg")
