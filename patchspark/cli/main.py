"""The program behind `patchspark`, `python -m patchspark` and `jobs/submit.py`."""

import atexit
import gc
import json
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module

from patchspark import __version__
from patchspark.cli.display import showing_progress
from patchspark.cli.verb import Verb
from patchspark.errors import (
    OPTIONAL_LIBRARIES,
    InputError,
    PatchsparkError,
    missing_library,
    running_command,
)
from patchspark.storage.text import printable

# The modules of this package that define VERBS, in the order of the help page.
_MODULES = [
    "demo",
    "dedup",
    "ingest",
    "corpus",
    "search",
    "benchmark",
    "study",
    "audit",
    "restore",
    "aspect",
    "operate",
]


def all_verbs() -> list[Verb]:
    return [verb for name in _MODULES for verb in import_module(f"patchspark.cli.{name}").VERBS]


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if argv is None:
        # The process is ours. Most objects are made by imports and live to the end, and
        # collecting them, also at exit, would take a fifth of a small search.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        # Their complaints about odd metadata name no file.
        warnings.filterwarnings("ignore", module=r"PIL\.")
        logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    try:
        with running_command():
            return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except InputError as error:
        return _fail(error, 2)
    except (PatchsparkError, OSError) as error:
        return _fail(error, 1)
    except ModuleNotFoundError as error:
        if error.name not in OPTIONAL_LIBRARIES:
            raise
        return _fail(missing_library(error.name), 2)
    except MemoryError:
        return _fail("out of memory: use fewer --workers, or a smaller input", 1)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)


def _dispatch(words: list[str]) -> int:
    verbs = all_verbs()
    for verb in verbs:
        name = verb.name.split()
        if words[: len(name)] == name:
            return _run(verb, words[len(name) :], verbs)
    if words == ["--version"]:
        print(f"patchspark {__version__}")
        return 0
    family = [verb for verb in verbs if words[:1] == verb.name.split()[:1]]
    if words[1 if family else 0 :][:1] in (["-h"], ["--help"]):
        print(_overview(family or verbs))
        return 0
    given = f"{' '.join(words[: 2 if family else 1])!r} is not a verb" if words else "name a verb"
    raise InputError(f"{given}: one of {', '.join(verb.name for verb in family or verbs)}")


def _run(verb: Verb, words: list[str], verbs: list[Verb]) -> int:
    parser = verb.parser()
    if {"-h", "--help"} & set(words):
        print(parser.format_help(), end="")
        return 0
    arguments = parser.read(words)
    if arguments.config:
        from patchspark.cli.config import apply_config

        apply_config(parser, arguments, {key for other in verbs for key in other.parser().flags})
    if getattr(arguments, "estimate", None):
        parser.needed.remove("output")
    if missing := [f"--{name}" for name in parser.needed if getattr(arguments, name) is None]:
        parser.error(f"{' and '.join(missing)} must be given")
    if arguments.workers and "numpy" not in sys.modules:
        # Thread pools read these as they load, and spin on every core if they are unset.
        for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TOKIO_WORKER_THREADS"):
            os.environ[variable] = str(max(arguments.workers, 1))
    # Whatever a library or a user's feature prints must not end up in the summary.
    with showing_progress(), redirect_stdout(sys.stderr):
        reply = verb.run(**parser.keywords(arguments))
    print(json.dumps(reply.summary, default=str) if arguments.json else printable(reply.text))
    return reply.status


def _overview(verbs: list[Verb]) -> str:
    width = max(len(verb.name) for verb in verbs)
    listed = "\n".join(f"  {verb.name:{width}}  {verb.summary}" for verb in verbs)
    return (
        "usage: patchspark VERB [options]\n\n"
        "Search every patch of every photo in a collection, and build on what is found.\n\n"
        f"verbs:\n{listed}\n\n"
        f"example:\n  {verbs[0].example}\n\n"
        "`patchspark VERB --help` lists a verb's options."
    )


def _fail(reason: object, status: int) -> int:
    print("patchspark:", " ".join(str(reason).splitlines()), file=sys.stderr)
    return status
