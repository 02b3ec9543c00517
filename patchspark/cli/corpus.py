"""The verbs that look after a corpus."""

from collections.abc import Mapping
from typing import Any

import patchspark
from patchspark.cli.parser import Parser
from patchspark.cli.verb import Reply, Verb, counted


def _configure_info(parser: Parser) -> None:
    parser.add_corpus()
    parser.add_output(needed=False)
    parser.add_subset()


def _info(**keywords: Any) -> Reply:
    summary = patchspark.info(**keywords).summary
    lines = [
        f"{summary['corpus']}, version {summary['version']}",
        f"{counted(summary['images'], 'image')}, {summary['megapixels']:,.1f} megapixels,"
        f" {summary['bytes'] / 1e6:,.1f} MB in {counted(summary['files'], 'file')}",
        ", ".join(f"{count:,} {name}" for name, count in summary["formats"].items()),
        "\nversion  time (UTC)           operation",
        *map(_commit_text, summary["history"]),
    ]
    if "report" in summary:
        lines.append(f"\nContact sheet: {summary['report']}")
    return Reply(summary, "\n".join(lines))


def _commit_text(commit: Mapping[str, Any]) -> str:
    counts = "".join(f", {count:,} {name}" for name, count in commit["counts"].items())
    time = commit["time"][:19].replace("T", " ")
    return f"{commit['version']:7}  {time}  {commit['operation']}{counts}"


def _configure_export(parser: Parser) -> None:
    parser.add_corpus()
    parser.add_output()
    parser.add_switch("--manifest", "also list each file's id, source and metadata in a CSV file")
    parser.add_subset()


def _export(**keywords: Any) -> Reply:
    summary = patchspark.export(**keywords).summary
    return Reply(summary, f"Wrote {counted(summary['images'], 'image')} to {summary['output']}")


def _configure_remove(parser: Parser) -> None:
    parser.add_corpus()
    parser.add_keyword(
        "--id",
        dest="ids",
        action="extend",
        nargs="+",
        metavar="ID",
        help="an image id, or its first 8 digits",
    )
    parser.add_keyword(
        "--source", action="append", metavar="GLOB", help="every image with a name that matches"
    )
    parser.add_switch("--dry-run", "only show what would be removed")


def _remove(**keywords: Any) -> Reply:
    summary = patchspark.remove(**keywords).summary
    verb = "Would remove" if summary["dry_run"] else "Removed"
    lines = [f"{verb} {counted(summary['removed'], 'image')}.", *summary["sources"]]
    if more := summary["removed"] - len(summary["sources"]):
        lines.append(f"and {more:,} more")
    return Reply(summary, "\n  ".join(lines))


def _configure_compact(parser: Parser) -> None:
    parser.add_corpus()
    parser.add_switch("--drop-damaged", "take damaged images out, so that ingest adds them again")


def _compact(**keywords: Any) -> Reply:
    summary = patchspark.compact(**keywords).summary
    text = (
        f"Checked {counted(summary['images'], 'image')}, now in"
        f" {counted(summary['files_after'], 'file')} (before: {summary['files_before']:,})."
    )
    dropped = [f"Dropped as damaged: {source}" for source in summary["dropped"]]
    return Reply(summary, "\n".join([text, *dropped]))


VERBS = [
    Verb(
        "info",
        "Show a corpus's size and history; with --output, a contact sheet too.",
        "patchspark info --corpus corpus --output sheet",
        _configure_info,
        _info,
    ),
    Verb(
        "export",
        "Write the original files back out.",
        "patchspark export --corpus corpus --output photos",
        _configure_export,
        _export,
    ),
    Verb(
        "remove",
        "Take images out of a corpus, and their bytes off the disk.",
        "patchspark remove --corpus corpus --source 'private/*' --dry-run",
        _configure_remove,
        _remove,
    ),
    Verb(
        "compact",
        "Check every stored image, and merge small files.",
        "patchspark compact --corpus corpus",
        _configure_compact,
        _compact,
    ),
]
