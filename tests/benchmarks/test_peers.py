"""The peers here are stand-ins, so nothing is downloaded."""

import argparse
import sys

import pytest

from benchmarks.embedders import checked_job, keys_of
from benchmarks.embedding_table import Result, compare, fastest_equal
from benchmarks.peers import PEERS, Peer, PeerFailed, peer_python, run_peer


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PGL_DIST_DATA", str(tmp_path / "cache"))


@pytest.fixture
def program(write):
    def write_program(name, script):
        path = write(name, f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    return write_program


@pytest.fixture
def install(write, program):
    def install_script(peer, script):
        write(f"cache/peers/{peer}/installed", "")
        program(f"cache/peers/{peer}/bin/python", script)

    return install_script


def test_a_missing_installer_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(PeerFailed, match="Did not install: it needs micromamba"):
        peer_python("pyg")


def test_a_failed_install_gives_its_error_and_is_tried_once(tmp_path, monkeypatch, program):
    conda = program("bin/conda", "echo try >> tries; echo 'Error: no build'; echo bye; exit 1")
    monkeypatch.setenv("PATH", str(conda.parent))
    monkeypatch.setitem(PEERS, "other", Peer("Other", [], ["other"]))
    for _ in range(2):
        with pytest.raises(PeerFailed, match=r"^Did not install: Error: no build$"):
            peer_python("other")
    assert (tmp_path / "tries").read_text() == "try\n"


@pytest.mark.parametrize(
    ("script", "reason"),
    [("ulimit -c 0; kill -ILL $$", "Illegal instruction"), ("exit 3", "exit status 3")],
)
def test_a_peer_that_dies_says_why(install, script, reason):
    install("dgl", script)
    with pytest.raises(PeerFailed, match=f"Did not run: {reason}"):
        run_peer("dgl", "module", [], 1)


def test_failed_peers_get_rows_and_the_rest_is_measured(tmp_path, write, install, capsys):
    write("edges.csv", "".join(f"{node},{(node + 1) % 8}\n" for node in range(8)))
    write("group-edges.csv", "".join(f"{node},{node // 4}\n" for node in range(8)))
    install("pecanpy", "echo 'ImportError: a | b'; exit 1")
    install("ensmallen", "exit 0")
    install("fastnode2vec", f'exec {sys.executable} vectors.py "$@"')
    write(
        "vectors.py",
        "import sys, numpy\n"
        "from benchmarks.drivers.vectors import read_keys, write_vectors\n"
        "del sys.argv[1:3]\n"
        "table = numpy.eye(2).repeat(4, 0)\n"
        "write_vectors(read_keys()['output'], '01234567', [0 * table, table], 'sum')\n",
    )
    peers = ["pecanpy", "grape", "fastnode2vec"]
    results = compare("A ring", tmp_path, peers, ["deepwalk epoch=1"], 1)
    table = capsys.readouterr().out
    assert [result.name for result in results] == ["fastnode2vec", "`deepwalk epoch=1`"]
    assert "| PecanPy | Did not run: ImportError: a \\| b |" in table
    assert "| Gave no usable vectors" in table
    assert ", over fastnode2vec |" in table


def test_the_speed_up_is_over_the_fastest_peer_of_equal_quality():
    ours = Result("ours", True, 1, 0, 0.41, 0)
    poor, equal, slow = (
        Result("peer", False, seconds, 0, f1, 0)
        for seconds, f1 in [(2, 0.39), (3, 0.405), (4, 0.5)]
    )
    assert fastest_equal(ours, [ours, slow, poor, equal]) is equal
    assert fastest_equal(ours, [ours, poor]) is None


def test_a_key_replaces_the_jobs_own():
    keys = keys_of(checked_job("pecanpy num-walks=2 q=4"))
    assert {"num-walks=2", "q=4", "window-size=10"} <= set(keys)
    assert "num-walks=80" not in keys


@pytest.mark.parametrize("job", ["", "pecan", "pecanpy 80"])
def test_an_unknown_job_lists_the_known_ones(job):
    with pytest.raises(argparse.ArgumentTypeError, match="one of pecanpy"):
        checked_job(job)
