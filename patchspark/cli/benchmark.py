"""`benchmark`."""

from collections.abc import Mapping
from typing import Any

import patchspark
from patchspark.cli.parser import Parser
from patchspark.cli.search import add_search_options
from patchspark.cli.verb import Reply, Verb
from patchspark.options.benchmark import BenchmarkOptions

_SWEPT = ("patch_size", "method", "eps", "deadline", "budget")
_LINE = "{:7}{:14}{:18}{:>9}{:>9}{:>9}{:>11}{:>9}{:>9}"


def _configure(parser: Parser) -> None:
    parser.add_inputs("QUERY", "an image, or a folder of images")
    parser.add_options(BenchmarkOptions, "protocol", "protocol")
    add_search_options(parser, skip=(*_SWEPT, "device", "per_source"))


def _run(inputs: list[str], **keywords: Any) -> Reply:
    summary = patchspark.benchmark(inputs, **keywords).summary
    lines = [
        f"{'':39}{'each image alone':>27}{'merged':>29}",
        _LINE.format("patch", "method", "setting", *("accuracy", "region", "s/image") * 2),
        *map(_line, summary["results"]),
        summary["report"],
    ]
    return Reply(summary, "\n".join(lines))


def _line(row: Mapping[str, Any]) -> str:
    cells = ["{0}x{0}".format(row["patch_size"]), row["method"], row["setting"]]
    for prefix in ("", "merged_"):
        shares = (row[prefix + name] for name in ("match_accuracy", "region_difference"))
        cells += ["-" if share is None else f"{share:.1f}%" for share in shares]
        cells.append(f"{row[prefix + 'seconds']:.3f}")
    return _LINE.format(*cells)


VERBS = [
    Verb(
        "benchmark",
        "Compare the search methods on your corpus: accuracy, time and memory.",
        "patchspark benchmark cat.jpg --corpus corpus --output methods --patch-size 6 --images 10",
        _configure,
        _run,
    )
]
