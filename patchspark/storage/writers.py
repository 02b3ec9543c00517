"""Tells whether the process that left a file behind is gone."""

import hashlib
import os
import socket


def this_host() -> str:
    """Six hexadecimal digits, which do not give the host's name away."""
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:6]


def has_exited(host: str, process: int) -> bool:
    """Known only for a process of this host."""
    if host != this_host():
        return False
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
