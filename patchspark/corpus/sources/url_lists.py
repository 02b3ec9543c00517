"""Lists the URLs of a text, CSV, TSV, JSON Lines or Parquet file."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.corpus.sources.delimited import SAMPLE_ROWS, Record, delimited_records, lines_of
from patchspark.corpus.sources.items import LICENCE_FIELDS, Item
from patchspark.corpus.sources.metadata import fields_of, metadata_json
from patchspark.corpus.sources.secrets import without_login, without_secrets
from patchspark.corpus.sources.tables import is_table
from patchspark.corpus.sources.urls import is_url, path_of
from patchspark.errors import InputError
from patchspark.imaging.recognise import extension_of
from patchspark.storage.location import Location
from patchspark.storage.text import printable, read_text

LIST_EXTENSIONS = (".txt", ".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".json")
_MAX_URL_LENGTH = 2**16
_TOO_DEEP = "its JSON is nested too deeply"
_IMAGE_URL = re.compile(r"(image|img|photo|picture)[ _-]?(url|link)", re.IGNORECASE)


class NoUrlsError(InputError):
    """No column holds a URL."""


def list_urls(file: Location, url_column: str | None) -> Iterator[Item]:
    return urls_among(_records(file, url_column), str(file), url_column)


def urls_among(records: Iterator[Record], source: str, url_column: str | None) -> Iterator[Item]:
    """A row without a URL is a failure, named by its place; the other rows still count."""
    sample = list(islice(records, SAMPLE_ROWS))
    column = _url_column(source, sample, url_column)
    for place, fields in chain(sample, records):
        if isinstance(fields, str):
            problem = fields
        elif not is_url(url := fields.pop(column, "")):
            problem = f"not an http or https URL: {_shown(url)}" if url else "the row has no URL"
        elif len(url) > _MAX_URL_LENGTH:
            problem = f"the URL is past the limit of {_MAX_URL_LENGTH:,} characters"
        else:
            url = url.strip().encode(errors="replace").decode()
            name = without_secrets(without_login(url))
            yield Item(name, path_of(name), metadata=metadata_json(fields), url=url)
            continue
        yield Item(printable(f"{source}, {place}"), problem=problem)


def _shown(cell: object) -> str:
    """A mistyped URL has its secrets too, and where they lie is not known."""
    text = cell if isinstance(cell, str) else f"a {type(cell).__name__}"
    return f"{text.rpartition('@')[2].partition('?')[0]!r:.200}"


def _records(file: Location, url_column: str | None) -> Iterator[Record]:
    extension = extension_of(file.name)
    if is_table(file.name):
        return _parquet_records(file)
    text = read_text(file)
    if extension in (".jsonl", ".ndjson", ".json"):
        return _json_records(file, text)
    # A spreadsheet saves "Text" and "Unicode Text" as a tab-separated .txt.
    if extension in (".csv", ".tsv", ".tab") or re.search(r"\S\t+\S", text[:65536]):
        return delimited_records(file, text, url_column)
    return _line_records(text, url_column or "url")


def _line_records(text: str, column: str) -> Iterator[Record]:
    for number, line in enumerate(map(str.strip, lines_of(text)), 1):
        # A spreadsheet quotes the lines that hold a comma.
        url = line[1:-1] if line.startswith('"') and line.endswith('"') else line
        if url and not url.startswith("#") and url.casefold() not in ("url", "urls", column):
            yield f"line {number}", {column: url}


def _json_records(file: Location, text: str) -> Iterator[Record]:
    def fields(value: object) -> dict:
        return value if isinstance(value, dict) else {"url": value}

    if re.match(r"\s*\[", text):
        try:
            values = json.loads(text)
        except ValueError as error:
            raise InputError(f"{file} is not valid JSON: {error}") from None
        except RecursionError:
            raise InputError(f"{file} is no list of URLs: {_TOO_DEEP}") from None
        yield from ((f"entry {number}", fields(value)) for number, value in enumerate(values, 1))
        return
    for number, line in enumerate(lines_of(text), 1):
        try:
            if line.strip():
                yield f"line {number}", fields(json.loads(line))
        except ValueError as error:
            yield f"line {number}", f"not one JSON value: {error}"
        except RecursionError:
            yield f"line {number}", _TOO_DEEP


def _parquet_records(file: Location) -> Iterator[Record]:
    try:
        with file.open() as stream:
            batches = pq.ParquetFile(stream).iter_batches(1024, use_threads=False)
            rows = (row for batch in batches for row in fields_of(batch))
            yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{file} is not a readable Parquet file: {error}") from None


def _url_column(file: str, sample: Sequence[Record], wanted: str | None) -> str:
    rows = [fields for _, fields in sample if isinstance(fields, dict)]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with_urls = [name for name in columns if any(is_url(row.get(name)) for row in rows)]
    if wanted and columns:
        for column in sorted(columns, key=lambda name: name != wanted):
            if column.strip().casefold() == wanted.casefold():
                return column
        raise InputError(f"{file} has no column {wanted!r}: its columns are {_listed(columns)}")
    if not with_urls:
        broken = (f" ({place}: {fields})" for place, fields in sample if isinstance(fields, str))
        raise NoUrlsError(
            f"{file} lists no URLs{next(broken, '')}: each must start with http:// or https://"
        )
    candidates = [name for name in with_urls if name.casefold() not in LICENCE_FIELDS] or with_urls
    # Beside `image_url`, a plain `url` is as often the page's address as the image's.
    if any(name.casefold() == "url" for name in candidates):
        candidates = [n for n in candidates if n.casefold() == "url" or _IMAGE_URL.fullmatch(n)]
    if len(candidates) > 1:
        raise InputError(f"{file} has URLs in {_listed(candidates)}: choose with --url-column")
    return candidates[0]


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(map(repr, columns))
