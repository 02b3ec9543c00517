import pytest

import patchspark
from patchspark import IngestOptions, InputError
from patchspark.imaging.encode import encode
from tests.pictures import photo, save
from tests.services.web import running_site


def test_a_password_in_a_url_is_sent_and_never_stored(tmp_path):
    def guarded(request):
        known = request.headers["Authorization"] == "Basic Ym9iOnMzY3JldA=="
        request.reply(200 if known else 401, encode(photo(0)))

    with running_site() as site:
        urls = [site.add("/a.png", guarded), site.url("/missing.png")]
        (tmp_path / "urls.txt").write_text("\n".join(urls).replace("//", "//bob:s3cret@"))
        settings = {"corpus": tmp_path / "c", "engine": "threads"}
        options = IngestOptions(allow_private_urls=True)
        summary = patchspark.ingest(tmp_path / "urls.txt", options=options, **settings).summary
    assert (summary["added"], summary["failed"]) == (1, 1)
    assert patchspark.remove(source="*", dry_run=True, **settings).summary["sources"] == urls[:1]
    files = [file for file in (tmp_path / "c").rglob("*") if file.is_file()]
    assert not any(b"s3cret" in file.read_bytes() for file in files)


def test_a_pattern_that_takes_everything_through_a_folders_name_is_refused(tmp_path):
    for seed, name in enumerate(["cat.png", "dog.png"]):
        save(photo(seed), tmp_path / "vacation" / name)
    settings = {"corpus": tmp_path / "c", "engine": "threads"}
    patchspark.ingest(tmp_path / "vacation", **settings)
    with pytest.raises(InputError, match="every image"):
        patchspark.remove(source="*cat*", **settings)
    assert patchspark.remove(source="*.png", **settings).summary["removed"] == 2
