"""The verbs that look after a corpus."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import patchspark
from patchspark.cli.parser import Parser
from patchspark.cli.verb import Reply, Verb, counted

_LISTED = 20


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
    help = "leave out the copies that this dedup run found; repeatable"
    parser.add_keyword("--without", action="append", metavar="DEDUP_OUTPUT", help=help)
    parser.add_subset()


def _export(**keywords: Any) -> Reply:
    summary = patchspark.export(**keywords).summary
    text = f"Wrote {counted(summary['images'], 'image')}"
    if summary["files"] != summary["images"]:
        text += f" as {counted(summary['files'], 'file')}"
    text += f" to {summary['output']}"
    if "dropped" in summary:
        text += f"\nLeft out as copies: {counted(summary['dropped'], 'file')}"
    if summary["failed"]:
        text += f"\nLeft out as unreadable: {counted(summary['failed'], 'file')}"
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
    parser.add_keyword(
        "--shared",
        choices=("remove", "keep"),
        help="if an image has other names too: remove it under all, or keep it under the others",
    )
    parser.add_switch("--purge", "also erase the names and metadata of all that was ever removed")
    parser.add_switch("--dry-run", "only show what would be removed")
    parser.add_switch("--yes", "on a terminal, do not ask first")


def _remove(*, yes: bool = False, **keywords: Any) -> Reply:
    asks = not yes and sys.stdin is not None and sys.stdin.isatty()
    summary = patchspark.remove(confirm=_confirm if asks else None, **keywords).summary
    if summary["dry_run"] and not keywords.get("dry_run"):
        return Reply(summary, "Nothing was removed.", status=1)
    return Reply(summary, _removal_text(summary))


def _confirm(preview: "patchspark.RemoveResult") -> bool:
    question = "This cannot be undone. Go ahead? [y/N] "
    print(_removal_text(preview.summary), question, sep="\n", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _removal_text(summary: Mapping[str, Any]) -> str:
    verb = "Would remove" if summary["dry_run"] else "Removed"
    heading = f"{verb} {counted(summary['removed'], 'image')}."
    lines = [_listed(heading, summary["sources"], summary["names"])]
    if count := summary["unnamed"]:
        heading = f"{verb} {counted(count, 'name')} of images that stay under another."
        lines.append(_listed(heading, summary["unnamed_sources"], count))
    if summary["purged"]:
        lines.append("Erased the names and metadata of all that was removed.")
    return "\n".join(lines)


def _listed(heading: str, names: Sequence[str], count: int) -> str:
    shown = names[:_LISTED]
    more = [f"and {count - len(shown):,} more"] if count > len(shown) else []
    return "\n  ".join([heading, *shown, *more])


def _configure_repair(parser: Parser) -> None:
    parser.add_corpus()
    parser.add_switch("--adopt", "add the images that only stray data files hold")
    parser.add_switch("--discard", "delete the stray data files, and the images in them")


def _repair(**keywords: Any) -> Reply:
    summary = patchspark.repair(**keywords).summary
    findings = {
        "Rebuilt, as these were damaged or missing:": summary["rebuilt"],
        "Taken out of the table, as they are missing or cannot be read:": summary["lost_files"],
        "No copy of these is left, so ingest them again:": summary["lost"],
        "Deleted stray files:": list(map(_stray_text, summary["discarded"])),
        "Stray files, which stay until --adopt or --discard:": list(
            map(_stray_text, summary["strays"])
        ),
    }
    lines = [_listed(heading, found, len(found)) for heading, found in findings.items() if found]
    if summary["adopted"]:
        lines.append(f"Took {counted(summary['adopted'], 'image')} from stray files.")
    if summary["lost_names"]:
        lines.append("Images with several names may have lost some: ingest the sources again.")
    if count := summary["unerased"]:
        lines.append(
            f"{counted(count, 'row')} still hold what was removed: run `patchspark compact`."
        )
    total = f"The corpus holds {counted(summary['images'], 'image')}."
    return Reply(summary, "\n".join([*(lines or ["Nothing needed repair."]), total]))


def _stray_text(stray: Mapping[str, Any]) -> str:
    if stray["images"] is None:
        return f"{stray['file']}: cannot be read"
    example = f", such as {stray['example']}" if stray["example"] else ""
    return f"{stray['file']}: {counted(stray['images'], 'image')} that the corpus lacks{example}"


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
    Verb(
        "repair",
        "Rebuild a damaged index or log, and settle stray data files.",
        "patchspark repair --corpus corpus",
        _configure_repair,
        _repair,
    ),
]
