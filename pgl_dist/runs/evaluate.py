"""Scores vectors that are on disk: a run of ours, or any tool's word2vec file."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.data.nodes.files import read_labels
from pgl_dist.data.nodes.join import labels_on_rows
from pgl_dist.data.typed import typed_rows
from pgl_dist.devices.host import default_threads
from pgl_dist.errors import UserError
from pgl_dist.evaluation.classification import (
    class_matrix,
    classify,
    classify_by_fraction,
    scored_rows,
)
from pgl_dist.evaluation.link_folder import read_links
from pgl_dist.evaluation.links import link_metrics, pair_metrics
from pgl_dist.evaluation.recall import warn_if_below_popularity
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from pgl_dist.ranking.relation import choose_relation
from pgl_dist.ranking.scorers import Scorer, cosine_scorer
from pgl_dist.runs.run import Run, load_run
from pgl_dist.runs.run_links import training_graph
from pgl_dist.runs.word2vec import read_word2vec

log = logging.getLogger(__name__)

_LABEL_KEYS = ("id_column", "label_column", "label_type", "encoding", "comment")


def evaluate_stored(
    source: Path,
    label_file: Path | None,
    *,
    keys: Mapping[str, Any] | None = None,
    links: Path | None = None,
    fractions: Sequence[float] = (),
    splits: int = 10,
) -> dict[str, Any]:
    """`keys` say how to read the label file. `links` is a run with held-out edges.

    With `fractions`, the F1 scores are a table.
    """
    for name in keys or ():
        if name not in _LABEL_KEYS or label_file is None:
            raise UserError(
                f"The key '{name}' has no use here. Give the labels as --labels FILE. The keys "
                f"that say how to read it are: {', '.join(_LABEL_KEYS)}."
            )
    run: Run | None
    if source.is_dir():
        run = load_run(source)
        if label_file is None and run.labels and run.labels.numeric:
            raise UserError(
                f"{source} has numeric targets, and this scores vectors by classes. Its scores are "
                "`valid` and `test` in result.json."
            )
        if label_file is None and run.fitted.trained_on_labels:
            log.warning(
                "%s was trained on some of the labels that are scored, so these scores are too "
                "high. Its held-out scores are `valid` and `test` in result.json.",
                source,
            )
        ids, vectors, labels = run.ids, run.embeddings, run.labels
        links = links or (source if _held_edges_out(run) else None)
    else:
        (ids, vectors), labels, run = read_word2vec(source), None, None
    if label_file is not None:
        labels = _join_labels(label_file, check_keys(DataKeys, keys or {}, "evaluate"), ids)
    scores: dict[str, Any] = {}
    if labels is not None:
        rows = scored_rows(ids, labels)
        scored = vectors[rows], class_matrix(labels, rows)
        if fractions:
            scores["fractions"] = classify_by_fraction(*scored, fractions, splits)
        else:
            scores |= classify(*scored)
    elif fractions or links is None:
        raise UserError(f"{source} has no labels. Give a file of `node, label` rows with --labels.")
    if links is not None:
        scores |= _score_links(load_run(links), ids, vectors, run)
    return scores


def _held_edges_out(run: Run) -> bool:
    return bool(run.config.get("holdout") or run.config.get("test_edges"))


def _score_links(
    run: Run, ids: NodeIds, vectors: np.ndarray, owner: Run | None
) -> dict[str, float]:
    """Scores `vectors`, which may be those of the run `owner`, on the test edges of `run`."""
    if not _held_edges_out(run):
        raise UserError(f"The run {run.path} held no edges out. Train one with holdout=0.5, say.")
    test, rows = read_links(run.path, len(run.ids)), ids.rows_of(run.ids.values)
    if (missing := int((rows < 0).sum())) == len(rows):
        raise UserError(
            f"No node of {run.path}, such as '{run.ids[0]}', has a vector. Train the vectors on "
            "its links/train.csv."
        )
    if missing:
        log.warning("%s nodes have no vector, so their pairs score 0.", f"{missing:,}")

    def read(own: np.ndarray) -> np.ndarray:
        return np.asarray(vectors[rows[own]] * (rows[own] >= 0)[:, None])

    graph, is_own = training_graph(run), owner is not None and owner.path == run.path
    scorer: Scorer = cosine_scorer(read)
    if is_own:
        scorer = run.fitted.scorer(choose_relation(graph, run.config, test.relation))
    scores = link_metrics(test, graph, read, scorer, default_threads())
    if is_own and run.fitted.scores_pairs_as_trained:
        scores |= pair_metrics(partial(scorer.pairs, threads=1), test)
    warn_if_below_popularity(scores, run.config.trainer if is_own else "")
    return scores


def _join_labels(path: Path, keys: DataKeys, ids: NodeIds) -> Labels:
    pairs = read_labels(path, keys)
    if keys.label_type:
        pairs = typed_rows(pairs, keys.label_type, [keys.label_type])
    rows = ids.rows_of(pairs.ids)
    if len(missing := np.flatnonzero(rows < 0)):
        raise UserError(
            f"{path}: {len(missing)} rows name a node that has no vector, such as "
            f"'{pairs.ids[missing[0]]}'. Remove them, or train with labels= set to this file. "
            "If the vectors' ids are type:id, set label_type=."
        )
    return labels_on_rows(pairs, rows, len(ids))
