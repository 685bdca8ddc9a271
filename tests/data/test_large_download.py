"""Every address here is a server that the test starts on loopback."""

import errno
import hashlib
import socket
import stat
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pgl_dist import load_graph
from pgl_dist.data.datasets.large import download
from pgl_dist.data.datasets.large.download import Mirror
from pgl_dist.errors import UserError
from tests.support import large

PUBLISHED = [mirror for source in download.SOURCES.values() for mirror in source.mirrors]
REDDIT = large.zipped(large.reddit())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """A reply is a status, a redirect, a body, or (body, its length). The last one repeats."""
        self.server.asked.append(self.path[1:])
        replies = self.server.replies[self.path[1:]]
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if isinstance(reply, int):
            self.send_error(reply)
            return
        if isinstance(reply, str):
            self.send_response(302)
            self.send_header("Location", f"http://127.0.0.1:{self.server.server_port}/{reply}")
            self.end_headers()
            return
        body, length = reply if isinstance(reply, tuple) else (reply, len(reply))
        self.send_response(200)
        if length:
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def point(monkeypatch, tmp_path):
    """Takes away the real addresses, and gives a function that sets a dataset's mirrors."""
    monkeypatch.setenv("PGL_DIST_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "PAUSES", (0, 0, 0))

    def set_mirrors(name, *mirrors):
        monkeypatch.setitem(
            download.SOURCES, name, replace(download.SOURCES[name], mirrors=mirrors)
        )

    for name in download.SOURCES:
        set_mirrors(name)
    return set_mirrors


@pytest.fixture
def serve(point):
    """serve(name, a=[replies], b=[replies]) makes two mirrors, and returns the list of requests."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.asked = []
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()

    def start(name, sha256=None, **replies):
        server.replies = replies
        point(
            name, *(Mirror(f"http://127.0.0.1:{server.server_port}/{k}", sha256) for k in replies)
        )
        return server.asked

    yield start
    server.shutdown()
    thread.join()
    server.server_close()


def kept(tmp_path):
    return sorted(p.name for p in (tmp_path / "cache/datasets").iterdir() if p.suffix != ".lock")


@pytest.mark.parametrize(
    ("name", "archive", "labels"),
    [
        ("reddit", REDDIT, large.CLASSES),
        ("ogbn-arxiv", large.zipped(large.ogb(), "arxiv/"), large.CLASSES),
        ("ogbn-products", large.zipped(large.ogb("sales_ranking"), "products/"), large.CLASSES),
        ("yelp", large.zipped(large.saint()), large.MARKS),
    ],
    ids=["reddit", "arxiv", "products", "yelp"],
)
def test_a_name_is_downloaded_once(name, archive, labels, serve, tmp_path):
    asked = serve(name, a=[archive])
    for spelling in (name, name.upper()):
        large.assert_is_the_dataset(load_graph(spelling), labels)
    assert asked == ["a"]
    assert kept(tmp_path) == [name]
    assert not list(tmp_path.rglob("*.zip"))


def test_loads_at_once_share_a_download(serve):
    asked = serve("reddit", a=[REDDIT])
    with ThreadPoolExecutor(3) as pool:
        for graph in pool.map(load_graph, ["reddit"] * 3):
            large.assert_is_the_dataset(graph)
    assert asked == ["a"]


def test_passing_faults_are_retried_and_lasting_ones_are_not(serve):
    asked = serve("reddit", gone=[404], busy=[503, (REDDIT[:500], len(REDDIT)), REDDIT])
    large.assert_is_the_dataset(load_graph("reddit"))
    assert asked == ["gone", "busy", "busy", "busy"]


SPOILED = {
    "cut": ((REDDIT[:-100], len(REDDIT)), "transfer failed|not a whole zip"),
    "cut, with no length": ((REDDIT[:-100], None), "not a whole zip"),
    "changed": (REDDIT[:200] + bytes([REDDIT[200] ^ 1]) + REDDIT[201:], "not a whole zip"),
    "a login page": (b"<html>Sign in</html>", "not a whole zip"),
    "another dataset": (large.zipped(large.saint()), "lacks reddit"),
}


@pytest.mark.parametrize("case", SPOILED)
def test_a_spoiled_download_is_not_kept(case, serve, tmp_path):
    reply, message = SPOILED[case]
    serve("reddit", a=[reply])
    with pytest.raises(UserError, match=message):
        load_graph("reddit")
    assert kept(tmp_path) == []
    serve("reddit", a=[reply], b=[REDDIT])
    large.assert_is_the_dataset(load_graph("reddit"))


def test_a_known_checksum_is_checked(serve):
    serve("reddit", sha256="0" * 64, a=[REDDIT])
    with pytest.raises(UserError, match="expected SHA-256"):
        load_graph("reddit")
    serve("reddit", sha256=hashlib.sha256(REDDIT).hexdigest(), a=[REDDIT])
    large.assert_is_the_dataset(load_graph("reddit"))


@pytest.mark.parametrize("name", ["../x", "a/../../x", "..\\x", "{tmp}/x", "link"])
def test_members_that_leave_the_folder_are_refused(name, serve, tmp_path):
    member = zipfile.ZipInfo(name.format(tmp=tmp_path))
    member.external_attr = (stat.S_IFLNK if name == "link" else stat.S_IFREG) << 16
    asked = serve("reddit", a=[large.zipped(large.reddit() | {member: b"../x"})])
    with pytest.raises(UserError, match="refused, as its member"):
        load_graph("reddit")
    assert asked == ["a"]
    assert kept(tmp_path) == []
    assert not list(tmp_path.rglob("x"))


@pytest.mark.parametrize(("listens", "reason"), [(False, "refused"), (True, "timed out")])
def test_offline_the_message_gives_the_manual_route(listens, reason, point, cli, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT", 0.05)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        point("yelp", Mirror(url := f"http://127.0.0.1:{silent.getsockname()[1]}/yelp.zip"))
        code, _, errors = cli("info", "yelp")
    assert code == 2
    assert url in errors
    assert reason in errors
    assert "set dataset= to the folder that holds adj_full.npz" in errors


def test_a_full_disk_is_not_retried(serve, monkeypatch, tmp_path):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "extractall", fail)
    asked = serve("reddit", a=[REDDIT], b=[REDDIT])
    with pytest.raises(UserError, match=r"No space left.*PGL_DIST_DATA"):
        load_graph("reddit")
    assert asked == ["a"]
    assert kept(tmp_path) == []


def test_what_a_killed_download_left_is_removed(serve, write, tmp_path):
    write("cache/datasets/.reddit.0123abcd.partial/reddit_graph.npz", b"half")
    serve("reddit", a=[REDDIT])
    large.assert_is_the_dataset(load_graph("reddit"))
    assert kept(tmp_path) == ["reddit"]


def test_a_download_without_a_known_hash_never_uses_plain_http(serve):
    assert all(mirror.url.startswith("https://") for mirror in PUBLISHED)
    serve("reddit", a=["b"], b=[REDDIT, 404])
    with pytest.raises(UserError, match="redirects to plain http"):
        load_graph("reddit")
