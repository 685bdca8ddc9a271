"""Triples as users have them, and their split."""

import gzip
import logging

import numpy as np
import pandas as pd
import pytest

import pgl_dist
from pgl_dist import UserError
from pgl_dist.config.keys import check_keys
from pgl_dist.models.knowledge.dataset import load_knowledge
from pgl_dist.models.knowledge.keys import TripleKeys
from tests.support.triples import as_text, named_part, town_triples

ROWS = town_triples(people=60, towns=4)
TAIL_FIRST = [(h, t, r) for h, r, t in ROWS]
ENTITIES = sorted({name for h, _, t in ROWS for name in (h, t)})
RELATIONS = sorted({r for _, r, _ in ROWS})
NUMBERED = [(ENTITIES.index(h), RELATIONS.index(r), ENTITIES.index(t)) for h, r, t in ROWS]


def load(dataset, given=None, **keys):
    return load_knowledge(check_keys(TripleKeys, {"dataset": dataset, **keys}, "keys"), given)


def all_of(data):
    return set().union(*(named_part(data, part) for part in ("train", "valid", "test")))


FORMS = {
    "tabs": as_text(ROWS),
    "spaces": as_text(ROWS, " "),
    "crlf": as_text(ROWS, ",", "\r\n"),
    "utf-16": as_text(ROWS).encode("utf-16"),
    "gzip": gzip.compress(as_text(ROWS).encode()),
    "header": "head,relation,tail\n" + as_text(ROWS, ","),
    "letters": "s\tp\to\n" + as_text(ROWS),
    "tail-first": "Subject;Object;Predicate\n" + as_text(TAIL_FIRST, ";"),
    "ends-unnamed": "who,whom,relation\n" + as_text(TAIL_FIRST, ","),
    "reversed": "tail,rel,head\n" + as_text([row[::-1] for row in ROWS], ","),
    "pandas": pd.DataFrame(ROWS, columns=["h", "r", "t"]).assign(year=2020).to_csv(),
    "pandas-unnamed": pd.DataFrame(ROWS).to_csv(),
    "provenance": "subject,predicate,object,relation,source\n"
    + as_text([(*row, "RO:1", "wiki") for row in ROWS], ","),
    "repeats": as_text(ROWS + ROWS[:9]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_gives_the_same_parts_in_any_form(form, write):
    data, plain = load(write("triples.txt", FORMS[form])), load(None, ROWS)
    assert all_of(data) == set(ROWS)
    assert named_part(data, "test") == named_part(plain, "test") != set()


def test_parquet_frames_and_graphs_are_read():
    frame = pd.DataFrame(TAIL_FIRST, columns=["source", "target", "type"])
    frame.to_parquet("triples.parquet")
    graph = pgl_dist.load_graph(frame)
    for data in (load("triples.parquet"), load(None, frame), load(None, graph)):
        assert all_of(data) == set(ROWS)


def test_leading_zeros_are_kept(write):
    rows = [(f"{h:05d}", f"_{r}", f"{t:05d}") for h, r, t in NUMBERED] + [("7", "_0", "00007")]
    assert all_of(load(write("triples.tsv", as_text(rows)))) == set(rows)


def test_a_first_row_of_column_like_words_is_a_triple(write):
    rows = [("drug", "treats", "disease"), ("gene", "causes", "disease"), ("drug", "binds", "gene")]
    assert all_of(load(write("triples.csv", as_text(rows, ",")))) == set(rows)


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        (TAIL_FIRST, [1, 3, 2]),
        ([(r, h, t) for h, r, t in ROWS], [2, 1, 3]),
        ([(h, t, r) for h, r, t in NUMBERED], [1, 3, 2]),
        ([(f"u{n}", f"i{n % 17}", "buys" if n % 2 else "views") for n in range(60)], [1, 3, 2]),
    ],
)
def test_another_order_is_refused_with_the_key_that_reads_it(rows, columns, write):
    path = write("triples.tsv", as_text(rows))
    with pytest.raises(UserError, match=rf"columns=\[{','.join(map(str, columns))}\]"):
        load(path)
    expected = {tuple(str(row[place - 1]) for place in columns) for row in rows}
    assert all_of(load(path, columns=columns)) == expected


def test_numbered_triples_in_the_usual_order_are_read(write):
    assert len(load(write("triples.txt", as_text(NUMBERED, " "))).relations) == len(RELATIONS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tb\nb\tc\n", "a head, a relation and a tail"),
        (as_text([(*row, 1990 + n % 9) for n, row in enumerate(ROWS)]), r"columns=\[1,2,3\] for"),
        ("a,b,c,d,e\n" + as_text([(*row, "x", "y") for row in ROWS], ","), "columns=.HEAD"),
        ("wer,was,wen\n" + as_text(ROWS, ","), "header=true"),
        (as_text(ROWS) + "person1\t\ttown1\n", "line .* is empty"),
        ("", "no triples"),
        ("source,target,weight\na,b,0.5\nb,c,2\n", "columns=.HEAD"),
        ("source,target,type,label,by\na,b,Directed,knows,me\n", "columns=.HEAD"),
        ("head,relation,tail,label\na,r,b,1\nb,r,a,0\n", r"false triples.*columns=\[1,2,3,4\]"),
        ("a\tr\tb\t1\nb\tr\ta\t-1\n", "false triples"),
        ("head_type,head,relation,tail_type,tail\ndrug,0,binds,protein,0\n", "drug:7"),
        ("milk\thas\t% fat\n% fat\tis\tshare\nmilk\tis\tdrink\n", "comment=none"),
        ('{"head": "a", "relation": "r", "tail": "b"}\n', "JSON"),
    ],
    ids=lambda text: text[:12],
)
def test_what_is_in_doubt_is_refused(text, message, write):
    with pytest.raises(UserError, match=message):
        load(write("triples.txt", text))


@pytest.mark.parametrize("header", ["", "head,relation,tail,weight\n"])
def test_weights_are_read_and_a_zero_is_no_triple(header, write):
    rows = [("a", "r", "b", 0.5), ("b", "r", "c", 2), ("a", "r", "b", 1), ("c", "r", "a", 0)]
    path = write("triples.csv", header + as_text(rows, ","))
    assert load(path).train.weights.tolist() == [1.5, 2]
    assert len(load(path, weighted=False).train) == 3


def test_a_folders_parts_are_read_as_its_training_file(write, caplog):
    header = "who,whom,relation\n"
    write("kg/kg_train.csv", header + as_text(TAIL_FIRST[40:], ","))
    write("kg/dev.csv", header + as_text(TAIL_FIRST[20:42], ","))
    write("kg/test.csv", as_text([*TAIL_FIRST[:20], ("new", "town0", "lives_in")], ","))
    write("kg/test_negatives.csv", "x,y,z\n")
    with caplog.at_level(logging.WARNING):
        data = load("kg")
    assert named_part(data, "train") == set(ROWS[40:])
    assert named_part(data, "valid") == set(ROWS[20:40]) and "2 of the valid" in caplog.text
    assert named_part(data, "test") == {*ROWS[:20], ("new", "lives_in", "town0")}
    with pytest.raises(UserError, match="own valid and test"):
        load("kg", split=[0.8, 0.1, 0.1])


def test_a_missing_part_is_drawn_from_training(write):
    write("kg/train.txt", as_text(ROWS[20:]))
    write("kg/test.txt", as_text(ROWS[:20]))
    data = load("kg")
    assert data.drawn == ("valid",) and len(data.valid)
    assert named_part(data, "test") == set(ROWS[:20]) and all_of(data) == set(ROWS)
    write("kg/train.csv", "")
    with pytest.raises(UserError, match="could each be the train file"):
        load("kg")


def test_openke_files_give_their_names(write):
    for stem, names in (("entity", ENTITIES), ("relation", RELATIONS)):
        write(f"kg/{stem}2id.txt", f"{len(names)}\n" + as_text((n, k) for k, n in enumerate(names)))
    for part, own in (("train", slice(20, None)), ("valid", slice(10)), ("test", slice(10, 20))):
        rows = [(h, t, r) for h, r, t in NUMBERED[own]]
        path = write(f"kg/{part}2id.txt", f"{len(rows)}\n" + as_text(rows, " "))
    data = load("kg")
    assert all_of(data) == set(ROWS) and named_part(data, "valid") == set(ROWS[:10])
    write(path, path.read_text().replace("10\n", "11\n", 1))
    with pytest.raises(UserError, match="says 11 triples, and it has 10"):
        load("kg")


def test_n_triples_give_iris_and_no_literals(write):
    text = "".join(f"<urn:{h}> <urn:{r}> <urn:{t}> .\r\n" for h, r, t in ROWS)
    text += (
        '# a comment\n<urn:a> <urn:name> "A \\"b\\" c ."@en .\n_:b <urn:knows> <urn:\\u00e9> .\n'
    )
    expected = {tuple(f"urn:{name}" for name in row) for row in ROWS}
    data = load(write("kg.nt.gz", gzip.compress(text.encode())))
    assert all_of(data) == expected | {("_:b", "urn:knows", "urn:é")}
    with pytest.raises(UserError, match=r"N-Triples.*line 2"):
        load(write("bad.nt", "<urn:a> <urn:b> <urn:c> .\n<urn:a> <urn:b> .\n"))


def test_a_drawn_split_leaves_no_mirror_and_no_entity_without_training():
    leaves = [(f"leaf{n}", "lives_in", "town0") for n in range(40)]
    data = load(None, ROWS + leaves, split=[0.6, 0.2, 0.2])
    train, valid, test = (named_part(data, part) for part in ("train", "valid", "test"))
    assert min(len(valid), len(test)) > len(ROWS) / 10
    pairs = [{frozenset((h, t)) for h, _, t in part} for part in (train, valid, test)]
    assert len(set.union(*pairs)) == sum(map(len, pairs))
    assert np.diff(data.facts.offsets).all()
    assert named_part(load(None, ROWS, split=[0.6, 0.2, 0.2], split_seed=1), "test") != test


def test_names_may_hold_the_marks_that_separate_other_files(write):
    rows = [(f"Gene::{h}", f"GNBR::{r}::Gene:Gene", f"Gene::{t}") for h, r, t in ROWS]
    assert all_of(load(write("triples.csv", as_text(rows, ",")))) == set(rows)


def test_n_triples_are_known_by_their_content(write):
    text = '# dump\n<urn:a> <urn:name> "A" .\n<urn:a> <urn:r> <urn:b> .\n'
    assert all_of(load(write("dump.txt", text))) == {("urn:a", "urn:r", "urn:b")}


@pytest.mark.parametrize(
    "names",
    [
        ("senegal_train.txt", "senegal_test.txt", "test_neg.txt"),
        ("kgTrain.txt", "kgTest.txt", "latest.txt"),
        ("train.txt", "testset.txt", "notes.txt"),
        ("train2id.txt", "test2id.txt", "test2id_all.txt"),
    ],
)
def test_a_folders_files_are_found_by_their_names(names, write):
    for name, rows in zip(names, (ROWS[20:], ROWS[:20], ROWS[:5]), strict=True):
        write(f"kg/{name}", as_text(rows))
    assert named_part(load("kg"), "test") == set(ROWS[:20])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (as_text(TAIL_FIRST[:20]), r"columns=\[1,3,2\]"),
        ("wer\twas\twen\n" + as_text(ROWS[:20]), "header=true"),
    ],
    ids=["order", "header"],
)
def test_a_later_file_that_is_unlike_the_dataset_is_refused(text, message, write):
    write("kg/train.txt", as_text(ROWS[20:]))
    write("kg/test.txt", text)
    with pytest.raises(UserError, match=message):
        load("kg")


def test_keys_for_text_are_refused_for_other_tables():
    with pytest.raises(UserError, match="'header' has no use"):
        load(None, ROWS, header=True)
