import asyncio
import gzip
import json
import ssl
import subprocess
import threading
import time

import pytest

import patchspark
from patchspark.corpus.sources.connections import is_public
from patchspark.corpus.sources.downloads import download_all
from tests.corpus.stock import (
    THREADS,
    contents,
    counts,
    exported,
    id_of,
    ingest,
    jpeg,
    metadata,
    write,
)
from tests.services.web import running_site


@pytest.fixture
def fetch(tmp_path, corpus):
    def ingest_urls(urls, engine=THREADS, **options):
        (tmp_path / "urls.txt").write_text("\n".join(urls))
        options = {"allow_private_urls": True, "max_failed": 1} | options
        try:
            return ingest(tmp_path / "urls.txt", corpus, engine, **options)
        except patchspark.IngestFailedError as error:
            return error.result

    return ingest_urls


def redirect(target):
    return lambda request: request.reply(302, headers={"Location": target})


def without_end(start, piece, pause):
    def answer(request):
        request.wfile.write(start)
        while True:
            request.wfile.write(piece)
            time.sleep(pause)

    return answer


def test_a_list_goes_in_with_its_metadata_and_comes_back_out(tmp_path, corpus, site, engine):
    urls = [site.add(path, jpeg(n)) for n, path in enumerate(["/my%20a.jpg?s=1", "/b", "/c.jpg"])]
    text = f"URL,Licence\n{urls[0]},CC0\n{urls[1]},cc0\n{urls[2]},reserved\n{urls[0]},CC0\n"
    write(tmp_path, {"a.csv": text.encode()})
    result = ingest(tmp_path / "a.csv", corpus, engine, allow_private_urls=True, licence="cc0")
    assert counts(result) == (2, 1, 0, 0)
    assert site.hits == {"/my%20a.jpg?s=1": 1, "/b": 1}
    assert metadata(corpus)["b"] == {"Licence": "cc0"}
    expected = {"127.0.0.1/my a.jpg": jpeg(0), "127.0.0.1/b.jpg": jpeg(1)}
    assert exported(corpus, tmp_path / "out") == expected


def test_passing_failures_are_retried_and_a_rerun_fetches_only_the_missing(corpus, site, fetch):
    def second_time_lucky(first, seed):
        return lambda r: first(r) if site.hits[r.path] == 1 else r.reply(200, jpeg(seed))

    def hang_up(request):
        request.reply(200, b"\xff\xd8", {"Content-Length": 999, "Connection": "close"})

    firsts = [lambda r: r.reply(522), lambda r: r.reply(429, headers={"Retry-After": 1}), hang_up]
    urls = [site.add(f"/{n}", second_time_lucky(first, n)) for n, first in enumerate(firsts)]
    urls += [site.url("/late"), site.add("/down", lambda request: request.reply(500))]
    reasons = dict(fetch(urls, retries=1).failures)
    assert reasons == {
        urls[3]: "HTTP 404 Not Found",
        urls[4]: "HTTP 500 Internal Server Error, after 2 attempts",
    }
    site.hits.clear()
    site.add("/late", jpeg(3))
    assert counts(fetch(urls, retries=0)) == (1, 3, 1, 0)
    assert site.hits == {"/late": 1, "/down": 1}
    assert contents(corpus) == {url: jpeg(n) for n, url in enumerate(urls[:4])}


def test_bad_answers_fail_with_a_reason_within_the_limits(site, fetch):
    ok = b"HTTP/1.1 200 OK\r\n"
    bomb = gzip.compress(bytes(10**7))
    cases = [
        (b"", "empty"),
        (b"<html>Sign in</html>", "HTML"),
        (without_end(ok + b"\r\n", bytes(2**16), 0), "larger than 1 MB"),
        (lambda request: request.reply(200, bomb, {"Content-Encoding": "gzip"}), "larger than"),
        (without_end(ok + b"\r\n" + jpeg(0), b"\0", 0.05), "not done in 2 s"),
        (without_end(ok + b"X-Slow: ", b"a", 0.05), "not done in 2 s"),
        (redirect("/6"), "redirects"),
        (redirect("file:///nowhere.jpg"), "not http or https"),
    ]
    urls = [site.add(f"/{number}", answer) for number, (answer, _) in enumerate(cases)]
    reasons = dict(fetch(urls, timeout=2, max_download_mb=1).failures)
    for url, (_, expected) in zip(urls, cases, strict=True):
        assert expected in reasons[url]


def test_a_url_is_sent_as_it_was_written(site, fetch):
    sent = {"/a?sig=x%2Fy%3A%7E": "/a?sig=x%2Fy%3A%7E", "/b c#top": "/b%20c", "/é": "/%C3%A9"}
    sent["/é.png?sig=a%2Fb"] = "/%C3%A9.png?sig=a%2Fb"
    for number, path in enumerate(sent.values()):
        site.add(path, jpeg(number))
    assert counts(fetch([site.url(path) for path in sent] + ["http://"])) == (4, 0, 1, 0)


def test_a_slow_consumer_inside_another_event_loop_times_nothing_out(site):
    def late(request):
        time.sleep(0.3)
        request.reply(200, b"late")

    async def notebook_cell():
        urls = enumerate([site.add("/a", b"early"), site.add("/b", late)])
        options = patchspark.IngestOptions(allow_private_urls=True, timeout=2)
        bodies = download_all(urls, {"127.0.0.1": 2}, options)
        first = next(bodies)
        time.sleep(2.1)
        return dict([first, *bodies])

    assert asyncio.run(notebook_cell()) == {0: b"early", 1: b"late"}


def test_a_placeholder_is_stored_once_and_reported(corpus, site, fetch, caplog):
    site.add("/gone.jpg", jpeg(0))
    result = fetch([site.add(f"/{number}.jpg", redirect("/gone.jpg")) for number in range(9)])
    assert (counts(result), list(contents(corpus).values())) == ((1, 8, 0, 0), [jpeg(0)])
    assert [(r["image_id"], r["urls"]) for r in result.summary["repeats"]] == [(id_of(jpeg(0)), 9)]
    assert "placeholder" in caplog.text


def test_the_cap_on_a_host_holds_over_all_tasks(site, fetch, engine):
    lock, now, seen = threading.Lock(), [], []

    def slowly(request):
        with lock:
            now.append(request)
            seen.append(len(now))
        time.sleep(0.1)
        with lock:
            now.remove(request)
        request.reply(200, jpeg(int(request.path[1:])))

    result = fetch([site.add(f"/{number}", slowly) for number in range(18)], engine, per_host=3)
    assert result.summary["added"] == 18
    assert 2 <= max(seen) <= 3


def test_private_urls_need_the_flag(tmp_path, site, fetch):
    url = site.add("/a.jpg", jpeg(0))
    file = write(tmp_path, {"b c.jpg": jpeg(1)}) / "b c.jpg"
    urls = [url, url.replace("127.0.0.1", "localhost"), file.as_uri()]
    refused = fetch(urls, allow_private_urls=False).failures
    assert ["--allow-private-urls" in reason for _, reason in refused] == [True] * 3
    assert not site.hits
    assert counts(fetch([urls[0], urls[2]])) == (2, 0, 0, 0)


def test_a_redirect_to_a_private_address_is_refused(site, fetch, monkeypatch):
    verdicts = iter([True, False])  # The first of our two servers plays a public one.
    monkeypatch.setattr("patchspark.corpus.sources.connections.is_public", lambda _: next(verdicts))
    with running_site() as inner:
        url = site.add("/a.jpg", redirect(inner.add("/a.jpg", jpeg(0))))
        assert "private address" in dict(fetch([url], allow_private_urls=False).failures)[url]
    assert (site.hits, inner.hits) == ({"/a.jpg": 1}, {})


def test_addresses_are_judged_without_connecting():
    private = "10.0.0.1 172.16.0.1 192.168.1.1 127.0.0.2 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1"
    wrapped = "::1 fe80::1 fc00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::10.0.0.1"
    assert not any(map(is_public, f"{private} {wrapped}".split()))
    assert all(map(is_public, ["93.184.216.34", "2606:4700::1", "64:ff9b::5db8:d822"]))


def test_https_checks_the_certificate(tmp_path, corpus, fetch, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with running_site(tls) as site:
        url = site.add("/a.jpg", jpeg(0)).replace("http:", "https:")
        assert "CERTIFICATE_VERIFY_FAILED" in dict(fetch([url]).failures)[url]
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        fetch([url])
    assert contents(corpus) == {url: jpeg(0)}


def test_opt_outs_are_honoured(corpus, site, fetch):
    def tagged(seed, rules):
        return lambda request: request.reply(200, jpeg(seed), {"X-Robots-Tag": rules})

    refusing = ["noai", "nofollow, NoImageIndex", "max-snippet: 5, noimageai", "patchspark: none"]
    others = ["nofollow", "otherbot: noindex, noai", "max-image-preview: none"]
    urls = [site.add(f"/{n}", tagged(n, rules)) for n, rules in enumerate(refusing + others)]
    assert ["opted out" in reason for _, reason in fetch(urls).failures] == [True] * 4
    assert sorted(contents(corpus)) == urls[4:]
    assert fetch(urls, ignore_opt_outs=True).summary["added"] == 4


def test_stopping_early_ends_the_downloads(site):
    stalled = site.add("/b", without_end(b"HTTP/1.1 200 OK\r\n\r\n", b"\0", 0.05))
    options = patchspark.IngestOptions(allow_private_urls=True, timeout=86_400)
    bodies = download_all(enumerate([site.add("/a", b"a"), stalled]), {"127.0.0.1": 2}, options)
    assert next(bodies) == (0, b"a")
    bodies.close()
    assert not any(thread.name.startswith("downloads") for thread in threading.enumerate())


def test_a_list_that_gains_a_column_amends_its_images_without_fetching(tmp_path, corpus, site):
    url = site.add("/a.jpg", jpeg(0))
    for heading, cell in (("licence", "cc0"), ("caption", "a cat")):
        source = write(tmp_path, {"a.csv": f"url,{heading}\n{url},{cell}\n".encode()}) / "a.csv"
        summary = ingest(source, corpus, allow_private_urls=True).summary
    assert (summary["unchanged"], summary["amended"]) == (1, 1)
    (text,) = patchspark.open(corpus).catalog["metadata"].to_pylist()
    assert json.loads(text) == {"licence": "cc0", "caption": "a cat"}
