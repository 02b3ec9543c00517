"""Reading a list fetches nothing."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from patchspark import InputError
from patchspark.corpus.sources.url_lists import list_urls
from patchspark.storage.location import Location

A, B = "http://a.test/w_1,h_2/a.jpg", "https://b.test/b?x=1;y"
CAPTIONED = [(A, {"caption": "été, dit-il"}), (B, {})]


@pytest.fixture
def read(tmp_path):
    def listed(name, text, column=None, encoding="utf-8"):
        if text is not None:
            (tmp_path / name).write_bytes(text.encode(encoding))
        items = list_urls(Location.of(tmp_path / name), column)
        return [(item.name, item.problem or json.loads(item.metadata)) for item in items]

    return listed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", f"{A}\r\n\r\n  {B} \t\r\n"),
        ("a.txt", f'URL\r"{A}"\r# later\r{B}'),
        ("a.csv", f"url\n{A}\n{B}\n"),
        ("a.csv", f"{A}\n{B}\n"),
        ("a.json", json.dumps([A, B], indent=1)),
    ],
)
def test_one_line_is_one_url(read, name, text, encoding):
    assert read(name, text, encoding=encoding) == [(A, {}), (B, {})]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", f'URL,caption\r\n"{A}","été, dit-il"\r\n{B},\r\n,\r\n'),
        ("a.csv", f'url;caption\n{A};été, dit-il\n"{B}"\n'),
        ("a.csv", f'sep=;\ncaption;Url\nété, dit-il;{A}\n;"{B}"\n'),
        ("a.csv", f'My photos,,\n,,\n,link, caption \n,"{A}", "été, dit-il"\n,{B},\n'),
        ("a.tsv", f"caption\turl\nété, dit-il\t{A}\n\t{B}\n"),
        ("a.txt", f'url\tcaption\n{A}\t"été, dit-il"\n{B}\t\n'),
        ("a.jsonl", f'{{"url": "{A}", "caption": "été, dit-il"}}\r\n\r\n{{"url": "{B}"}}'),
    ],
)
def test_other_columns_become_metadata(read, name, text):
    assert read(name, text, encoding="utf-8-sig") == CAPTIONED


def test_parquet_keeps_what_json_can_hold(read, tmp_path):
    columns = {"URL": [A, B], "caption": ["été, dit-il", None], "score": [float("nan")] * 2}
    pq.write_table(pa.table(columns | {"hash": [b"\xff"] * 2}), tmp_path / "a.parquet")
    assert read("a.parquet", None) == CAPTIONED


def test_a_headerless_tsv_may_hold_stray_quotes(read):
    listed = read("a.tsv", f'"so it goes\t{A}\na 12"\t{B}\n')
    assert listed == [(A, {"column1": '"so it goes'}), (B, {"column1": 'a 12"'})]


def test_a_headerless_csv_keeps_its_first_row(read):
    assert read("a.csv", f"{A},cat\n".replace("w_1,", "")) == [
        (A.replace("w_1,", ""), {"column2": "cat"})
    ]


def test_a_bad_row_fails_by_its_line_and_the_rest_count(read, tmp_path):
    listed = read("a.csv", f"url,caption\n,lost\nwww.a.test/1.jpg,x\n{A},unquoted\n{B},\n")
    assert [name for name, _ in listed] == [*(f"{tmp_path}/a.csv, line {n}" for n in "234"), B]
    assert "more cells than headings" in listed[2][1]


def test_an_ambiguous_column_is_named_and_can_be_chosen(read):
    text = f"url\timage_url\tlicense\n{A}\t{B}\t{A}\n"
    with pytest.raises(InputError, match="'url', 'image_url': choose with --url-column"):
        read("a.tsv", text)
    assert read("a.tsv", text, "Image_URL") == [(B, {"url": A, "license": A})]
    with pytest.raises(InputError, match="no column 'photo'"):
        read("a.tsv", text, "photo")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", f"url,caption\n{B},café\n", r"not UTF-8 text \(line 2\)"),
        ("a.csv", f'url,caption\n{B},"open\n{B}2,shut"\n', "line 2: a quote is not closed"),
        ("a.csv", "url,caption\n", "lists no URLs"),
        pytest.param("a.json", "[" * 99_999, "nested too deeply", id="nested"),
        ("a.jsonl", "{nope}", "line 1: not one JSON value"),
        ("a.parquet", "PAR1", "not a readable Parquet"),
    ],
)
def test_an_unreadable_list_names_the_cause(read, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read(name, text, encoding="cp1252")


def test_rows_past_a_limit_fail_alone(read):
    rows = [A + "a" * 500_000, "[" * 99_999]
    assert "65,536 characters" in read("a.csv", f"{rows[0]}\n{B}\n".replace(",", ""))[0][1]
    assert "nested too deeply" in read("a.jsonl", f'"{B}"\n{rows[1]}\n')[1][1]


def test_a_cell_may_be_longer_than_the_csv_modules_limit(read):
    assert read("a.csv", f"url,text\n{B},{'a' * 200_000}\n") == [(B, {"text": "a" * 200_000})]
