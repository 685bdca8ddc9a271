"""Damage in the cache is noticed and mended, and the cache stays within its budget."""

from pathlib import Path

import pytest

from pgl_dist import UserError, generate_graph, load_graph
from pgl_dist.data.cache.folder import cached_folder
from pgl_dist.partition.cache import cached_partitions
from pgl_dist.partition.plan import Plan


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PGL_DIST_DATA", str(tmp_path / "cache"))


def change_a_byte(path, place=-3):
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def cut(seed):
    return cached_partitions(generate_graph(nodes=400), Plan(2, "random", None, None, seed))


def test_one_changed_bit_in_any_file_of_a_graph_is_mended(write, caplog):
    keys = {"features": write("x", "a 1 3\nb 2 2\n"), "labels": write("y", "a j\nb k\n")}
    load_graph(edges := write("edges", "a b 2\n"), **keys)
    [entry] = Path("cache/graphs").glob("[!.]*")
    sound = contents(entry)
    assert len(sound) > 6
    for path in sound:
        caplog.clear()
        change_a_byte(path)
        load_graph(edges, **keys)
        assert caplog.text.count("is damaged") == 1, path
        assert contents(entry) == sound


def test_the_cache_is_private_also_if_it_was_not(write):
    Path("cache/graphs").mkdir(parents=True, mode=0o755)
    load_graph(write("edges", "a b\n"))
    cut(0)
    folders = [Path("cache"), *Path("cache").glob("*"), *Path("cache").glob("*/*")]
    assert [folder.stat().st_mode & 0o777 for folder in folders] == [0o700] * 5


def test_a_folder_that_has_other_uses_keeps_its_mode(write):
    write("cache/thesis.txt", "mine").parent.chmod(0o755)
    load_graph(write("edges", "a b\n"))
    assert Path("cache").stat().st_mode & 0o777 == 0o755
    assert Path("cache/graphs").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("name", ["part1/neighbors.npy", "partition.json"])
@pytest.mark.parametrize("damage", [change_a_byte, Path.unlink])
def test_a_damaged_partition_is_cut_again(name, damage, caplog):
    sound = contents(entry := cut(0))
    damage(entry / name)
    assert contents(cut(0)) == sound
    assert "is damaged" in caplog.text


def test_a_damaged_download_stays_until_a_new_one_is_whole():
    def offline(draft):
        raise UserError("offline")

    folder = cached_folder("set", lambda draft: (draft / "edges").write_text("1 2\n"))
    change_a_byte(folder / "edges")
    with pytest.raises(UserError, match="offline"):
        cached_folder("set", offline)
    assert (folder / "edges").exists()


def test_the_least_recently_used_partitions_go(write, monkeypatch):
    own = write("cache/partitions/mine/notes.txt", "the user's own")
    first, second = cut(0), cut(1)
    size = sum(map(len, contents(first).values()))
    monkeypatch.setenv("PGL_DIST_CACHE_GB", str(2.5 * size / 2**30))
    cut(0)
    third = cut(2)
    assert [entry.exists() for entry in (first, second, third)] == [True, False, True]
    monkeypatch.setenv("PGL_DIST_CACHE_GB", "0")
    last = cut(3)
    left = {path.name for path in last.parent.iterdir()}
    assert left == {last.name, own.parent.name}
