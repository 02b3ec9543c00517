"""Takes passwords and tokens out of text that will be stored or shown."""

import hashlib
import re
from urllib.parse import unquote

# A password is often pasted in unescaped, so after a colon that starts no port it may hold `/?#`.
_LOGIN = re.compile(r"(?<=://)(?:[^/?#\s]*@|[^/?#\s:\[]*+:(?!\d*+(?:[/?#\s]|$))\S{0,256}?@)")
_LEADING_LOGIN = re.compile(r"^(\w+://)[^/?#]*@")
_PARAMETER = re.compile(r"(?<=[?&;#])([\w.%\[\]-]{1,64})=([^&#\s]+)")
_PASSWORD = re.compile(r"passw(or)?d|(^|[\W_])(pass|pwd?)$", re.IGNORECASE)
_TOKEN = re.compile(
    r"token|secret|signature|credential|(api|access|auth|private|app)[\W_]?key|sess(ion)?[\W_]?id"
    r"|(^|[\W_])(sig|key|auth|authorization|jwt|hmac|session|hdnt[sl])$",
    re.IGNORECASE,
)
_DIGEST = re.compile(r"~[0-9a-f]{16}")


def without_login(url: str) -> str:
    return _LEADING_LOGIN.sub(r"\1", url)


def without_secrets(text: str) -> str:
    """Drops the user name and password of each URL, and swaps each token for its digest.

    The digest keeps apart URLs that differ in nothing else. A password gets none, since a
    digest would let it be guessed.
    """
    if "://" not in text:
        return text
    text = _LOGIN.sub("", text) if "@" in text else text
    return _PARAMETER.sub(_masked, text) if "=" in text else text


def _masked(parameter: re.Match[str]) -> str:
    name, value = parameter.groups()
    if _PASSWORD.search(name):
        return f"{name}=~"
    if (_TOKEN.search(name) and not _DIGEST.fullmatch(value)) or _holds_secret(value):
        return f"{name}=~{hashlib.sha256(value.encode(errors='replace')).hexdigest()[:16]}"
    return parameter[0]


def _holds_secret(value: str) -> bool:
    """As the address that an image proxy is to fetch may, or what follows a semicolon."""
    inner = unquote(value)
    names = re.findall(r"[?&;]([\w.-]{1,64})=", inner)
    return bool(_LOGIN.search(inner)) or any(_TOKEN.search(n) or _PASSWORD.search(n) for n in names)
