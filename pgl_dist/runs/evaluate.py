"""Scores vectors that are on disk: a run of ours, or any tool's word2vec file."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.data.nodes.files import read_labels
from pgl_dist.data.nodes.join import labels_on_rows
from pgl_dist.data.nodes.label_copies import refuse_label_in_run
from pgl_dist.data.typed import typed_rows
from pgl_dist.devices.host import default_threads
from pgl_dist.errors import UserError
from pgl_dist.evaluation.classification import (
    class_matrix,
    classify,
    classify_by_fraction,
    scored_rows,
)
from pgl_dist.evaluation.link_folder import LINKS
from pgl_dist.evaluation.links import (
    LinkTest,
    cosine_metrics,
    link_metrics,
    warn_if_below_popularity,
)
from pgl_dist.evaluation.seen import Seen
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from pgl_dist.ranking.relation import choose_relation
from pgl_dist.ranking.scorers import Scorer, cosine_scorer
from pgl_dist.runs.seen import seen_by, seen_by_export
from pgl_dist.runs.word2vec import read_word2vec
from pgl_dist.storage.table_writer import Cells

if TYPE_CHECKING:
    from pgl_dist.runs.run import Run

log = logging.getLogger(__name__)

_LABEL_KEYS = ("id_column", "label_column", "label_type", "exact_classes", "encoding", "comment")


def evaluate_stored(
    scored: "Run | Path",
    label_file: Any,
    *,
    keys: Mapping[str, Any] | None = None,
    links: "Run | None" = None,
    fractions: Sequence[float] = (),
    splits: int = 10,
) -> dict[str, Any]:
    """`keys` say how to read the labels, or name `test_edges` and say how to read those.

    `links` is a run with held-out edges.
    With `fractions`, the F1 scores are a table.
    """
    keys = dict(keys or {})
    run, source = (None, scored) if isinstance(scored, Path) else (scored, scored.path)
    if (edges := keys.pop("test_edges", None)) is not None:
        if label_file is not None or links or fractions or run is None:
            raise UserError(
                "test_edges scores the links of a run folder, and takes none of --labels, "
                "--links and --fractions. Score those in another call."
            )
        found = run.fitted.score_edges(edges, keys)
        warn_if_below_popularity(found, run.config.trainer)
        return found
    if isinstance(label_file, str | os.PathLike):
        label_file = Path(label_file).expanduser()
    for name in keys:
        if name not in _LABEL_KEYS or label_file is None:
            raise UserError(
                f"The key '{name}' has no use here. Give the labels as --labels FILE. The keys "
                f"that say how to read it are: {', '.join(_LABEL_KEYS)}."
            )
    if run:
        if label_file is None and run.labels and run.labels.numeric:
            raise UserError(
                f"{source} has numeric targets, and this scores vectors by classes. Its scores are "
                "`valid` and `test` in result.json."
            )
        ids, vectors, labels = run.ids, run.embeddings, run.labels
        links = links or (run if run.link_test else None)
        seen = seen_by(run)
    else:
        ids, vectors = read_word2vec(source)
        labels = None
        seen = seen_by_export(source)
    if label_file is not None:
        labels = _join_labels(label_file, check_keys(DataKeys, keys or {}, "evaluate"), ids)
        if run:
            refuse_label_in_run(run.path, ids, labels)
    scores: dict[str, Any] = {}
    if labels is not None:
        rows = _unseen_rows(ids, labels, seen, run)
        labelled = vectors[rows], class_matrix(labels, rows)
        if fractions:
            scores["fractions"] = classify_by_fraction(*labelled, fractions, splits)
        else:
            scores |= classify(*labelled)
    elif fractions or links is None:
        raise UserError(
            f"{source} has no labels. Give a file of `node, label` rows with --labels, or score "
            "a run on later edges with test_edges=FILE."
        )
    if links is not None:
        is_own = run is not None and run.path == links.path
        scores |= _score_links(links, ids, vectors, seen, is_own)
    return scores


def _unseen_rows(ids: NodeIds, labels: Labels, seen: Seen, run: "Run | None") -> np.ndarray:
    """The rows to score, which leave out every label that the vectors have learned from."""
    rows = scored_rows(ids, labels, seen)
    if run and run.fitted.trained_on_labels and run.graph and run.graph.split:
        rows = rows[np.isin(rows, run.graph.split.test)]
        log.info("The run has learned from labels, so only its test nodes are scored.")
    if not len(rows) and run and run.graph is None and run.fitted.trained_on_labels:
        raise UserError(
            f"The run {run.path} holds no graph, and its dataset has changed or is gone, so its "
            "test nodes are unknown. Put the dataset back, or read its scores in result.json."
        )
    if not len(rows) and seen.labels(ids).any():
        raise UserError(
            f"{seen.runs} may have learned from the label of every node, so none can be scored. "
            "Train with a test set, as with split=[0.6,0.2,0.2]."
        )
    return rows


def _score_links(
    run: "Run", ids: NodeIds, vectors: np.ndarray, seen: Seen, is_own: bool
) -> dict[str, float]:
    """Scores `vectors`, which may be the run's own, on those of its test edges not `seen`."""
    test = run.link_test
    if test is None:
        raise UserError(f"The run {run.path} held no edges out. Train one with holdout=0.5, say.")
    rows = _rows_by_node(run, ids)

    def read(own: np.ndarray) -> np.ndarray:
        return np.asarray(vectors[rows[own]] * (rows[own] >= 0)[:, None])

    if seen and not is_own:
        test = _unseen_test(test, run, seen)
    graph = run.training_graph
    if graph is None:  # which a model's score and the lists need
        return cosine_metrics(read, test)
    scorer: Scorer = cosine_scorer(read)
    if is_own:
        scorer = run.fitted.scorer(choose_relation(graph, run.config, test.relation))
    scores = link_metrics(test, graph, read, scorer, default_threads())
    warn_if_below_popularity(scores, run.config.trainer if is_own else "")
    return scores


def _rows_by_node(run: "Run", ids: NodeIds) -> np.ndarray:
    """For each of the run's nodes its row in `ids`, which may be spelled as in links/train.csv."""
    spellings = run.ids.values, Cells(",", guard=True).guarded_text(run.ids.text())
    rows = max(map(ids.rows_of, spellings), key=lambda found: (found >= 0).sum())
    missing = int((rows < 0).sum())
    if missing == len(rows):
        raise UserError(
            f"No node of {run.path}, such as '{run.ids[0]}', has a vector. Train the vectors on "
            "its links/train.csv."
        )
    if missing:
        log.warning("%s nodes have no vector, so their pairs score 0.", f"{missing:,}")
    return rows


def _unseen_test(test: LinkTest, run: "Run", seen: Seen) -> LinkTest:
    """The test of `run`, without the pairs that other runs have trained on."""

    def unseen(lines: np.ndarray) -> np.ndarray:
        return np.asarray(lines[~seen.edges(run.ids, lines[:, :2])])

    edges, rankings = unseen(test.edges), unseen(test.rankings)
    if not len(rankings):
        raise UserError(
            f"{seen.runs} has trained on the test edges of {run.path}, so its scores would be too "
            f"high. Train it with dataset={run.path / LINKS / 'train.csv'}."
        )
    if len(edges) < len(test.edges):
        count = f"{len(test.edges) - len(edges):,}"
        log.warning("%s test edges are not scored, since %s trained on them.", count, seen.runs)
    return replace(test, edges=edges, rankings=rankings, wanted=unseen(test.wanted))


def _join_labels(source: Any, keys: DataKeys, ids: NodeIds) -> Labels:
    pairs = read_labels(source, keys)
    if keys.label_type:
        pairs = typed_rows(pairs, keys.label_type, [keys.label_type])
    rows = ids.rows_of(pairs.ids)
    missing = np.flatnonzero(rows < 0)
    if len(missing):
        raise UserError(
            f"{pairs.where}: {len(missing)} rows name a node that has no vector, such as "
            f"'{pairs.ids[missing[0]]}'. Remove them, or train with labels= set to this file. "
            "If the vectors' ids are type:id, set label_type=."
        )
    return labels_on_rows(pairs, rows, len(ids))
