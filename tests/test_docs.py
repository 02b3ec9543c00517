"""The tutorial runs as written; every other command parses, and every link leads somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from patchspark.cli.main import all_verbs

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(text):
    lines = re.findall(r"^patchspark (.+)$", text.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def test_the_tutorial_runs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "patchspark/demo_photos", "photos")
    shutil.move("photos/cat.jpg", "cat.jpg")
    for language, code in blocks(ROOT / "docs/tutorial.md"):
        if language == "python":
            exec(code, {})
        for words in commands(code):
            outcome = cli(*words)
            assert outcome.status == 0, outcome.err
    named = re.findall(r"`(\w+/\w+\.\w+)`", (ROOT / "docs/tutorial.md").read_text())
    assert named
    assert all(Path(name).exists() for name in named)


def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "patchspark/demo_photos", "photos")
    shutil.move("photos/cat.jpg", "cat.jpg")
    names = {}
    for _, code in blocks(ROOT / "docs/python.md"):
        exec(code, names)
    assert names["edges"].matches.num_rows == 9


@every_page
def test_commands_parse(page):
    inline = re.findall(r"`(patchspark [a-z]+ [^`]*--[^`]+)`", page.read_text())
    for words in commands("\n".join([*(code for _, code in blocks(page)), *inline])):
        verb = next(verb for verb in all_verbs() if " ".join(words).startswith(verb.name))
        verb.parser().read(words[len(verb.name.split()) :])


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.+)$", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_reference_names_every_verb():
    text = (ROOT / "docs/reference.md").read_text()
    assert [verb.name for verb in all_verbs() if f"`{verb.name}`" not in text] == []
