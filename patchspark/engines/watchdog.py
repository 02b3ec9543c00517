"""Runs a step on another thread, so that this one can stop waiting for it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

from patchspark.engines.base import Result
from patchspark.errors import PatchsparkError


def in_background(step: Callable[[], Result]) -> Future[Result]:
    """A thread cannot be stopped, so a stuck one is left behind until the process ends."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(step())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def within(seconds: float, step: Callable[[], Result], failure: str) -> Result:
    """The result of a step that might never return, or an error saying `failure`."""
    outcome = in_background(step)
    if not wait([outcome], min(seconds, threading.TIMEOUT_MAX)).done:
        raise PatchsparkError(failure)
    return outcome.result()
