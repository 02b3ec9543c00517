import pytest

from patchspark.corpus.sources.secrets import without_login, without_secrets
from tests.corpus.stock import contents, counts, ingest, jpeg, write


def test_secrets_are_sent_and_never_stored(tmp_path, corpus, site):
    def guarded(request):
        known = request.headers["Authorization"] == "Basic Ym9iOnMzY3JldA=="
        request.reply(200 if known else 401, jpeg(0))

    urls = [
        site.add("/a.jpg", guarded),
        site.add("/get?token=s3cret1", jpeg(1)),
        site.add("/get?token=s3cret2", jpeg(2)),
        site.url("/missing?X-Amz-Signature=s3cret"),
        site.add("/moved", lambda to: to.reply(302, headers={"Location": "ftp://a:s3cret@b/"})),
    ]
    urls = [url.replace("//", "//bob:s3cret@") for url in urls]
    urls += ["bob:s3cret@a.test/1.jpg", site.url("/b").replace("//", "//bob:s3cret/1@")]
    rows = "".join(f"{url},see https://bob:s3cret@a.test/?api_key=s3cret\n" for url in urls)
    source = write(tmp_path, {"a.csv": f"url,page\n{rows}".encode()}) / "a.csv"
    options = {"allow_private_urls": True, "max_failed": 1}
    result = ingest(source, corpus, **options)
    assert counts(result) == (3, 0, 4, 0)
    assert contents(corpus)[site.url("/a.jpg")] == jpeg(0)
    files = [file for file in corpus.rglob("*") if file.is_file()]
    assert not any(b"s3cret" in file.read_bytes() for file in files)
    assert "s3cret" not in repr(result)
    assert ingest(source, corpus, **options).summary["unchanged"] == 3


def test_urls_that_were_stored_with_their_tokens_are_not_fetched_again(
    tmp_path, corpus, site, monkeypatch
):
    source = tmp_path / "urls.txt"
    source.write_text(site.add("/a?token=abc", jpeg(0)))
    with monkeypatch.context() as earlier:
        earlier.setattr("patchspark.corpus.sources.url_lists.without_secrets", without_login)
        ingest(source, corpus, allow_private_urls=True)
    assert ingest(source, corpus, allow_private_urls=True).summary["unchanged"] == 1
    assert site.hits.total() == 1


@pytest.mark.parametrize(
    "url",
    [
        "https://a.test/?sv=1&sig=s3cret",
        "https://a.test/#access_token=s3cret",
        "https://a.test/a.jpg;jsessionid=s3cret",
        "https://a.test/?user=bob&password=s3cret",
        "https://a.test/?w=1;key=s3cret",
        "https://a.test/resize?url=https%3A%2F%2Fbob%3As3cret%40b.test%2Fa.jpg",
        "https://a.test/resize?url=https://b.test/a.jpg?token=s3cret",
        "s3://bob:p@s3cret@bucket/a.jpg",
    ],
)
def test_a_secret_is_found_wherever_it_lies(url):
    assert "s3cret" not in without_secrets(url)
    assert without_secrets(without_secrets(url)) == without_secrets(url)


@pytest.mark.parametrize(
    "text",
    [
        "https://a.test:8080/@bob/a@2x.jpg?w=1&monkey=2&author=bob",
        "http://[::1]:80/a@2x.jpg",
        "see http://a.test or write to bob@a.test",
        "what?key=C major",
    ],
)
def test_other_text_is_left_alone(text):
    assert without_secrets(text) == text
