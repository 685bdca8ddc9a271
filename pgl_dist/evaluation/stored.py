"""Scores vectors that are on disk: a run of ours, or any tool's word2vec file."""

from pathlib import Path

import numpy as np

from pgl_dist.data.edge_list import read_labels
from pgl_dist.errors import UserError
from pgl_dist.evaluation.classification import classify, scored_rows
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from pgl_dist.runs.run import load_run
from pgl_dist.runs.word2vec import read_word2vec


def evaluate_stored(source: Path, label_file: Path | None) -> dict[str, float]:
    if source.is_dir():
        run = load_run(source)
        ids, vectors, labels = run.ids, run.embeddings, run.labels
    else:
        (ids, vectors), labels = read_word2vec(source), None
    if label_file is not None:
        labels = _join_labels(label_file, ids)
    if labels is None:
        raise UserError(f"{source} has no labels. Give a file of `node, label` rows with --labels.")
    rows = scored_rows(ids, labels)
    return classify(vectors[rows], labels.indicators(rows))


def _join_labels(path: Path, ids: NodeIds) -> Labels:
    pairs = read_labels(path)
    rows = ids.rows_of(pairs.ids)
    if len(missing := np.flatnonzero(rows < 0)):
        raise UserError(
            f"{path}: {len(missing)} rows name a node that has no vector, such as "
            f"'{pairs.ids[missing[0]]}'. Remove them, or train with labels= set to this file."
        )
    return Labels.from_pairs(rows, pairs.values, len(ids))
