"""CSV and TSV lists of URLs, as spreadsheets save them."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from patchspark.corpus.sources.urls import is_url
from patchspark.errors import InputError
from patchspark.storage.location import Location

Record = tuple[str, dict[str, Any] | str]
"""A row's place in its file, and its fields or else what is wrong with it."""

SAMPLE_ROWS = 1000
"""How many rows decide the delimiter, the header and the URL column."""

_Row = tuple[int, list[str]]
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_URL_HEADING = re.compile(r"(\w+[ _-]?)?(url|link)s?", re.IGNORECASE)
_AFTER_DELIMITER = re.compile(r'([\t,;|]) *+"? *+(?:https?|file)://', re.IGNORECASE)
# A URL has ended at its closing quote or its extension, or before a space.
_AFTER_URL = re.compile(r'(?:"[^"]*"|\S*?/[^/\s]*\.[A-Za-z]{3,4}|[^\s,;|]*+(?=\S++ ++\S))([,;|])')


def lines_of(text: str) -> Iterator[str]:
    """Unlike `str.splitlines`, lazy, and breaks at line ends only."""
    return (match[0] for match in _LINE.finditer(text))


def delimited_records(file: Location, text: str, url_column: str | None) -> Iterator[Record]:
    """Titles and blank rows above the header are passed over. There need be no header."""
    delimiter = _delimiter(text) or "\t"
    rows = _rows(text, delimiter, _quoting(file, text, delimiter))
    sample = list(islice(rows, SAMPLE_ROWS))
    start = _first_data_row(sample, url_column)
    width = max((len(cells) for _, cells in sample), default=0)
    header = _names(sample[start - 1][1] if start else [""] * width)
    for line, cells in chain(sample[start:], rows):
        if any(cells[len(header) :]):
            yield f"line {line}", f"more cells than headings: quote those with {delimiter!r}"
        elif not start or cells != sample[start - 1][1]:
            yield f"line {line}", dict(zip(header, cells, strict=False))


def _rows(text: str, delimiter: str, quoting: Any) -> Iterator[_Row]:
    reader = csv.reader(lines_of(text), delimiter=delimiter, quoting=quoting, skipinitialspace=True)
    for cells in _of_any_length(reader):
        cells = [cell.strip() for cell in cells]
        is_comment = cells and cells[0].startswith("# ") and not any(map(is_url, cells))
        if any(cells) and not is_comment and not (reader.line_num == 1 and cells[0][:4] == "sep="):
            yield reader.line_num, cells


def _of_any_length(reader: Iterator[list[str]]) -> Iterator[list[str]]:
    """The limit on a cell's length is the whole program's, so it is lifted only for each read."""
    while True:
        limit = csv.field_size_limit(2**31 - 1)
        try:
            cells = next(reader, None)
        finally:
            csv.field_size_limit(limit)
        if cells is None:
            return
        yield cells


def _delimiter(text: str) -> str | None:
    """What sets the URLs apart from the other cells. None if they are the only column."""
    lines = [line for line in islice(lines_of(text), SAMPLE_ROWS) if line.strip()]
    for number, line in enumerate(lines):
        if is_url(line.lstrip(' "')):
            return _delimiter_after_url(line, lines[number - 1] if number else None)
        if before := _AFTER_DELIMITER.search(line):
            return before[1]
    return None


def _delimiter_after_url(line: str, above: str | None) -> str | None:
    """The URL may hold commas, so the header is the better witness."""
    if above is not None:
        return max(
            (each for each in "\t,;|" if each in above and each in line),
            key=above.count,
            default=None,
        )
    after = re.search("(\t)", line) or _AFTER_URL.match(line)
    return after[1] if after else None


def _quoting(file: Location, text: str, delimiter: str) -> Any:
    """A stray quote would swallow the rows after it. Plain TSV has them, as it quotes nothing."""
    reader = csv.reader(lines_of(text), delimiter=delimiter, strict=True, skipinitialspace=False)
    line = 0
    try:
        for cells in _of_any_length(reader) if '"' in text else ():
            if reader.line_num > line + 1 and any(_swallows(cell, delimiter) for cell in cells):
                raise csv.Error("a quote is not closed")
            line = reader.line_num
    except csv.Error as error:
        if delimiter == "\t":
            return csv.QUOTE_NONE
        raise InputError(f"{file}, line {line + 1}: {error}; check its quotes") from None
    return csv.QUOTE_MINIMAL


def _swallows(cell: str, delimiter: str) -> bool:
    rows = (line.split(delimiter) for line in cell.splitlines())
    return any(len(cells) > 1 and any(map(is_url, cells)) for cells in rows)


def _first_data_row(sample: Sequence[_Row], url_column: str | None) -> int:
    first_url = next((n for n, (_, cells) in enumerate(sample) if any(map(is_url, cells))), 0)
    if not first_url:
        return 0
    # The rows between the header and the first URL are rows whose URL is missing.
    places = [place for place, cell in enumerate(sample[first_url][1]) if is_url(cell)]
    for number in reversed(range(first_url)):
        cells = sample[number][1]
        headings = [cells[place] for place in places if place < len(cells)]
        if any(name == url_column or _URL_HEADING.fullmatch(name) for name in headings):
            return number + 1
    return first_url


def _names(headings: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for number, heading in enumerate(headings, 1):
        name = heading or f"column{number}"
        while name in names:
            name += f"_{number}"
        names[name] = None
    return list(names)
