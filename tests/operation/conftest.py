import importlib
import sys

import pytest

import patchspark
from tests.pictures import photo, save


class Library:
    """A corpus that a test adds numbered photos to, and a query to search it with."""

    def __init__(self, folder):
        self.folder, self.corpus = folder, folder / "corpus"
        self.query = save(photo(1000), folder / "queries" / "query.png")

    def add(self, seeds):
        files = [save(photo(n, 30 + n % 7, 40), self.folder / "photos" / f"{n}.png") for n in seeds]
        patchspark.ingest(files, corpus=self.corpus, engine="threads")

    def search(self, output=None, *, queries=None, since=None, engine="threads", **options):
        return patchspark.search(
            queries or self.query,
            corpus=self.corpus,
            output=output and self.folder / output,
            overwrite=output == since,
            since=since and self.folder / since,
            patches=patchspark.QueryOptions(sample=options.pop("sample", 30)),
            options=patchspark.SearchOptions(**{"k": 3} | options),
            engine=engine,
        )


@pytest.fixture
def library(tmp_path):
    library = Library(tmp_path)
    library.add(range(12))
    return library


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Writes or rewrites a module, as a user does between two runs."""
    folder, names = tmp_path / "modules", set()
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in names:
            sys.modules.pop(name, None)

    def write(name, source):
        (folder / f"{name}.py").write_text(source)
        names.add(name)
        forget()
        importlib.invalidate_caches()

    yield write
    forget()
