"""The proxy is a loopback server that answers for any URL, and names resolve as the test says."""

import os
import socket

import pytest

import patchspark
from patchspark.corpus.sources.downloads import download_all
from tests.services.web import running_site

ADDRESSES = {"public.test": "127.0.0.8", "inner.test": "127.0.0.9", "127.0.0.1": "127.0.0.1"}


@pytest.fixture
def proxy(monkeypatch):
    def resolve(host, port, *arguments, **keywords):
        if host not in ADDRESSES:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (ADDRESSES[host], port))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    plays_public = ADDRESSES["public.test"].__eq__
    monkeypatch.setattr("patchspark.corpus.sources.connections.is_public", plays_public)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with running_site() as running:
        monkeypatch.setenv("HTTP_PROXY", running.url("").replace("//", "//bob:s3cret@"))
        yield running


def fetch(url, **options):
    ((_, body),) = download_all([(0, url)], {}, patchspark.IngestOptions(retries=0, **options))
    return body if isinstance(body, bytes) else str(body)


def test_a_private_proxy_fetches_a_public_url(proxy):
    url = "http://public.test/a?sig=a%2Fb"
    proxy.add(url, lambda to: to.reply(200, to.headers["Proxy-Authorization"].encode()))
    assert fetch(url) == b"Basic Ym9iOnMzY3JldA=="


def test_a_proxy_is_no_way_to_a_private_address(proxy):
    inner, moved = "http://inner.test/a", "http://public.test/moved"
    proxy.add(inner, b"inner")
    proxy.add(moved, lambda to: to.reply(302, headers={"Location": inner}))
    for url in (inner, moved, proxy.url("/a"), "http://unknown.test/a"):
        assert "--allow-private-urls" in fetch(url)
    assert proxy.hits == {moved: 1}
    assert fetch(inner, allow_private_urls=True) == b"inner"


def test_no_proxy_goes_direct_and_is_still_checked(proxy, site, monkeypatch):
    monkeypatch.setenv("no_proxy", "other.test,127.0.0.1")
    url = site.add("/a", b"direct")
    assert "private address" in fetch(url)
    assert (fetch(url, allow_private_urls=True), proxy.hits) == (b"direct", {})


def test_a_proxy_that_refuses_a_tunnel_is_named_without_its_password(proxy, monkeypatch):
    monkeypatch.setenv("https_proxy", os.environ["HTTP_PROXY"])
    reason = fetch("https://public.test/a")
    assert reason.startswith("the proxy answered HTTP 501") and "s3cret" not in reason
