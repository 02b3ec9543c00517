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
    kind = "a plain folder" if summary["version"] is None else f"version {summary['version']}"
    lines = [
        f"{summary['corpus']}, {kind}",
        f"{counted(summary['images'], 'image')}, {summary['megapixels']:,.1f} megapixels,"
        f" {summary['bytes'] / 1e6:,.1f} MB in {counted(summary['files'], 'file')}",
        ", ".join(f"{count:,} {name}" for name, count in summary["formats"].items()),
    ]
    if summary["history"]:
        lines += [
            "\nversion  time (UTC)           operation",
            *map(_commit_text, summary["history"]),
        ]
    if summary["failures"]:
        lines.append(f"\n{counted(summary['failed'], 'file')} cannot be read:")
        lines += ["  {source}: {reason}".format_map(failure) for failure in summary["failures"]]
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
    parser.add_switch("--manifest", "also list each file's id, names and metadata in a CSV file")
    parser.add_keyword(
        "--without", metavar="DEDUP_OUTPUT", help="leave out the copies that this dedup run found"
    )
    parser.add_subset()


def _export(**keywords: Any) -> Reply:
    summary = patchspark.export(**keywords).summary
    text = f"Wrote {counted(summary['images'], 'image')}"
    if summary["files"] != summary["images"]:
        text += f" as {counted(summary['files'], 'file')}"
    text += f" to {summary['output']}"
    if "dropped" in summary:
        text += f"\nLeft out as copies: {counted(summary['dropped'], 'file')}"
    return Reply(summary, text)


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
