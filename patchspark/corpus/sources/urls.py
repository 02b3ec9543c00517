"""What a URL tells without being fetched."""

import re
from urllib.parse import unquote

_URL = re.compile(
    r"(?:https?|file)://(?:[^/?#]*@)?(?P<host>\[[^\]]*\]|[^/?#:]*)[^/?#]*(?P<path>[^?#]*)",
    re.IGNORECASE,
)


def is_url(value: object) -> bool:
    return isinstance(value, str) and _URL.match(value.strip()) is not None


def host_of(url: str) -> str:
    match = _URL.match(url)
    return match["host"].lower() if match else ""


def path_of(url: str) -> str:
    """A relative path for what the URL points at: its host, then its own path."""
    match = _URL.match(url)
    return (match["host"].lower() + unquote(match["path"])).strip("/") if match else ""
