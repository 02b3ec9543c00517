import pytest

from tests.corpus.stock import ingest, photos


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("config")
    ingest(photos(folder / "in", range(12)), folder / "corpus")
    return folder / "corpus"


@pytest.fixture
def info(cli, corpus, tmp_path):
    def run(text, *words, encoding="utf-8"):
        (tmp_path / "a.toml").write_bytes(f"corpus = '{corpus}'\n{text}".encode(encoding))
        return cli("info", "--config", tmp_path / "a.toml", *words)

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_gives_defaults(info, encoding):
    text = "# été\r\njson = true\r\ninclude = ['1*.jpg', '2.jpg']\r\ncorpus_version = 1"
    assert info(text, encoding=encoding).summary["images"] == 4


def test_the_command_line_wins(info):
    assert info("images = 3", "--json", "--images", 5).summary["images"] == 5
    assert info("include = '1*.jpg'", "--json", "--include", "2.jpg").summary["images"] == 1


def test_another_verbs_key_is_passed_over(info):
    assert info("per-host = 2", "--json").summary["images"] == 12


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("imagse = 3", "unknown key 'imagse'; did you mean images?"),
        ("[info]\nimages = 3", "unknown key 'info'"),
        ("images = 'three'", "not a value for images"),
        ("images = 2.5", "not a value for images"),
        ("images = 0", "--images must be at least 1"),
        ("json = 'no'", "not a value for json"),
        ("images 3", "not valid TOML"),
        ("corpus_version = 1\ncorpus-version = 0", "given twice"),
        ("# café", "not UTF-8 text (line 2)"),
    ],
)
def test_a_mistake_is_named(info, text, cause):
    assert cause in info(text, encoding="cp1252").refusal


def test_a_missing_file_is_named(cli, tmp_path):
    assert "a.toml: No such file" in cli("info", "--config", tmp_path / "a.toml").refusal
