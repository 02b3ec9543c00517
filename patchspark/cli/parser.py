"""Builds a verb's command line from its option groups."""

import argparse
from collections.abc import Collection
from dataclasses import Field, fields
from types import NoneType, UnionType
from typing import Any, NoReturn, TypeVar, get_args, get_origin, get_type_hints

from patchspark.errors import InputError
from patchspark.options.engine import EngineOptions
from patchspark.options.fields import Options, Spec, flag_of

Group = TypeVar("Group", bound=Options)


class Arguments(argparse.Namespace):
    """The values that the user gave. An option that was not given is None."""

    def build(self, group: type[Group]) -> Group:
        """The option group, with its own defaults for whatever was not given."""
        given = {field.name: getattr(self, field.name, None) for field in fields(group)}
        return group(**{name: value for name, value in given.items() if value is not None})


class Parser(argparse.ArgumentParser):
    def __init__(self, verb: str, summary: str, example: str) -> None:
        super().__init__(
            prog=f"patchspark {verb}",
            description=summary,
            epilog=f"example:\n  {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        self.needed: list[str] = []
        """Options that the command line or the config file must give."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}: see `{self.prog} --help`")

    def format_help(self) -> str:
        inputs = [
            f"{action.metavar}..." if action.nargs == "+" else str(action.metavar)
            for action in self._get_positional_actions()
        ]
        needed = [f"--{name} {self.flags[name].metavar}" for name in self.needed]
        self.usage = " ".join([self.prog, *inputs, *needed, "[options]"])
        return super().format_help()

    @property
    def flags(self) -> dict[str, argparse.Action]:
        """The options, by their names without leading dashes: the keys of a config file."""
        return {flag.lstrip("-"): action for flag, action in self._option_string_actions.items()}

    def add_inputs(self, metavar: str, help: str) -> None:
        """One or more paths, as `inputs`."""
        self.add_argument("inputs", nargs="+", metavar=metavar, help=help)

    def add_corpus(self, *, needed: bool = True) -> None:
        self.add_argument("--corpus", metavar="URI", help="the corpus: a folder or an hdfs:// URI")
        self.needed += ["corpus"] if needed else []

    def add_output(self, metavar: str = "DIR", *, needed: bool = True) -> None:
        """`output`, and `overwrite`, which is None or True."""
        self.add_argument("--output", metavar=metavar, help="the folder for the results")
        self.add_switch("--overwrite", "replace an earlier result there once this one is complete")
        self.needed += ["output"] if needed else []

    def add_switch(self, flag: str, help: str) -> None:
        self.add_argument(flag, action="store_true", default=None, help=help)

    def add_options(self, group: type[Options], title: str, *, skip: Collection[str] = ()) -> None:
        """A flag for each field. A flag that another group has added serves both."""
        section = self.add_argument_group(title)
        types = get_type_hints(group)
        for field in fields(group):
            if "spec" not in field.metadata or field.name in skip:
                continue
            if flag_of(field) not in self._option_string_actions:
                section.add_argument(flag_of(field), **_argument(field, types[field.name]))

    def add_common(self) -> None:
        self.add_options(EngineOptions, "engine")
        self.add_argument("--config", metavar="FILE", help="a TOML file of defaults for options")
        self.add_switch("--json", "print one JSON summary, and nothing else, on standard output")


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
