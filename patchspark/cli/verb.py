"""What a verb provides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from patchspark.cli.parser import Parser


@dataclass(frozen=True)
class Reply:
    summary: Mapping[str, Any]
    """Printed under `--json`."""
    text: str
    """Printed otherwise."""
    status: int = 0


@dataclass(frozen=True)
class Verb:
    name: str
    summary: str
    example: str
    configure: Callable[[Parser], None]
    run: Callable[..., Reply]
    """Takes the parser's keywords, and calls `patchspark.NAME`, which loads only then."""

    def parser(self) -> Parser:
        parser = Parser(self.name, self.summary, self.example)
        self.configure(parser)
        parser.add_common()
        return parser


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
