"""Builds a verb's command line from its option groups."""

import argparse
import os
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import Field, fields
from types import NoneType, UnionType
from typing import Any, NoReturn, get_args, get_origin, get_type_hints

from patchspark.errors import InputError
from patchspark.options.engine import EngineOptions
from patchspark.options.estimate import EstimateOptions
from patchspark.options.fields import Options, Spec, flag_of
from patchspark.options.subset import Subset

_FLAG, _PATH = re.compile(r"-\D"), re.compile(r"/|\.[A-Za-z]")


class Parser(argparse.ArgumentParser):
    """Each input, flag and option group that is added becomes a keyword of the verb's function."""

    def __init__(self, verb: str, summary: str, example: str) -> None:
        self.flags: dict[str, argparse.Action] = {}
        """The options, by their names without leading dashes: the keys of a config file."""
        self.lists: set[str] = set()
        """Those of them that take several values."""
        self._inputs: list[argparse.Action] = []
        super().__init__(
            prog=f"patchspark {verb}",
            description=summary,
            epilog=f"example:\n  {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        self.needed: list[str] = []
        """Options that the command line or the config file must give."""
        self._choices: dict[str, Collection[str] | None] = {}
        self._plain: list[str] = []
        self._groups: dict[str, type[Options]] = {}

    def read(self, words: Sequence[str]) -> argparse.Namespace:
        """The values that were typed. An option that was not given is None."""
        # Only the plain parser honours `--`; only the other takes inputs around an option.
        parse = self.parse_args if "--" in words else self.parse_intermixed_args
        return parse(list(self._with_lists_ended(words)))

    def keywords(self, values: argparse.Namespace) -> dict[str, Any]:
        """The arguments of the verb's function. What was not given is left to its defaults."""

        def given(names: Iterable[str]) -> dict[str, Any]:
            return {n: value for n in names if (value := getattr(values, n, None)) is not None}

        return given(self._plain) | {
            keyword: group(**given(field.name for field in fields(group)))
            for keyword, group in self._groups.items()
        }

    def _with_lists_ended(self, words: Sequence[str]) -> Iterator[str]:
        """argparse would take all of `4 6 cat.jpg` for the values of `--patch-size`."""
        remaining = deque(words)
        while remaining:
            word = remaining.popleft()
            action = self.flags.get(word.lstrip("-")) if _FLAG.match(word) else None
            if action and action.nargs == "+" and remaining and not _FLAG.match(remaining[0]):
                yield f"{word}={remaining.popleft()}"
                while remaining and _is_value(remaining[0], action, self._choices.get(word)):
                    yield f"{word}={remaining.popleft()}"
            else:
                yield word

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}: see `{self.prog} --help`")

    def format_help(self) -> str:
        inputs = [
            f"{action.metavar}..." if action.nargs == "+" else str(action.metavar)
            for action in self._inputs
        ]
        needed = [f"--{name} {self.flags[name].metavar}" for name in self.needed]
        self.usage = " ".join([self.prog, *inputs, *needed, "[options]"])
        return super().format_help()

    def _add(self, section: Any, name: str, **settings: Any) -> argparse.Action:
        action: argparse.Action = section.add_argument(name, **settings)
        keys = [flag.lstrip("-") for flag in action.option_strings]
        self.flags |= dict.fromkeys(keys, action)
        self.lists.update(keys if settings.get("action") in ("append", "extend") else ())
        self._inputs += [] if keys else [action]
        return action

    def add_keyword(self, name: str, *, needed: bool = False, **settings: Any) -> None:
        """An input or a flag whose value is passed on as it is. `settings` go to argparse."""
        action = self._add(self, name, **settings)
        self._plain.append(action.dest)
        self.needed += [action.dest] if needed else []

    def add_inputs(self, metavar: str, help: str) -> None:
        self.add_keyword("inputs", nargs="+", metavar=metavar, help=help)

    def add_corpus(self, *, needed: bool = True) -> None:
        help = "the corpus, by its path or URI; for reading, a plain folder of photos will do"
        self.add_keyword("--corpus", needed=needed, metavar="URI", help=help)

    def add_output(self, metavar: str = "DIR", *, needed: bool = True) -> None:
        self.add_keyword(
            "--output", needed=needed, metavar=metavar, help="the folder for the results"
        )
        self.add_switch("--overwrite", "replace an earlier result there once this one is complete")

    def add_switch(self, flag: str, help: str) -> None:
        self.add_keyword(flag, action="store_true", default=None, help=help)

    def add_estimate(self) -> None:
        """Adds the keywords `estimate` and `target`, for `verb.estimating`."""
        self.add_switch("--estimate", "time a sample, and predict the job; needs no --output")
        self.add_options(EstimateOptions, "with --estimate", "target")

    def add_subset(self, *, skip: Collection[str] = ()) -> None:
        self.add_options(Subset, "part of the corpus", "subset", skip=skip)

    def add_options(
        self,
        group: type[Options],
        title: str,
        keyword: str = "options",
        *,
        skip: Collection[str] = (),
    ) -> None:
        """A flag for each field. A flag that another group has added serves both."""
        self._groups[keyword] = group
        section = self.add_argument_group(title)
        types = get_type_hints(group)
        for field in fields(group):
            if field.name not in skip and flag_of(field).lstrip("-") not in self.flags:
                self._add(section, flag_of(field), **_argument(field, types[field.name]))
                self._choices[flag_of(field)] = field.metadata["spec"].choices

    def add_common(self) -> None:
        self.add_options(EngineOptions, "engine", "engine")
        self._add(self, "--config", metavar="FILE", help="a TOML file of defaults for options")
        help = "print one JSON summary, and nothing else, on standard output"
        self._add(self, "--json", action="store_true", default=None, help=help)


def _is_value(word: str, action: argparse.Action, choices: Collection[str] | None) -> bool:
    """Whether a word continues a list. A slip does, so that its message names the flag."""
    if _FLAG.match(word):
        return False
    with suppress(ValueError):
        value = action.type(word) if callable(action.type) else word
        if choices is None or value in choices:
            return True
    return not (_PATH.search(word) or os.path.exists(word))


def _argument(field: Field[Any], kind: Any) -> dict[str, Any]:
    spec: Spec = field.metadata["spec"]
    settings: dict[str, Any] = {"dest": field.name, "default": None, "help": spec.help}
    if kind is bool:
        action = argparse.BooleanOptionalAction if field.default else "store_true"
        return settings | {"action": action}
    if field.default not in (None, ()):
        shown = field.default if isinstance(field.default, tuple) else (field.default,)
        settings["help"] += f" (default: {' '.join(map(str, shown))})"
    if isinstance(kind, UnionType):
        kind = next(member for member in get_args(kind) if member is not NoneType)
    if isinstance(field.default, tuple) and get_origin(kind) is tuple:
        kind = get_args(kind)[0]
        settings |= {"action": "extend", "nargs": "+"} if spec.several else {"action": "append"}
    settings["help"] = settings["help"].replace("%", "%%")
    metavar = spec.metavar or (spec.choices and "|".join(spec.choices))
    return settings | {"type": spec.parse or kind, "metavar": metavar}
