"""Writes random walks to a file, for users who train elsewhere."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.data.load import load_dataset, load_graph
from pgl_dist.distributed.group import Group
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.arrow import from_numbers, from_texts
from pgl_dist.graph.graph import Graph
from pgl_dist.models.skipgram.checks import GNN_KEYS
from pgl_dist.models.skipgram.keys import SkipGramConfig
from pgl_dist.models.skipgram.settings import make_sampler, settle
from pgl_dist.progress import phase
from pgl_dist.runs.exports import WHITE_SPACE
from pgl_dist.sampling.steps import epoch_order
from pgl_dist.storage.atomic import creating, refuse_existing
from pgl_dist.storage.table_writer import Cells, write_lines, write_parquet

_WALK_KEYS = ("model", "epoch", "walk_len", "p", "q", "metapaths", "seed", "threads")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_STEPS_A_PIECE = 1 << 20


def walks(
    dataset: Any, output: str | os.PathLike[str], *, raw_ids: bool = False, **keys: Any
) -> Path:
    """Writes the walks that training with these keys takes, one a line, in original ids.

    Args:
        dataset: A Graph, or anything that `load_graph` takes.
        output: A new file. In .csv and .tsv the ids are cells, in .parquet a list in the column
            `walk`, and under any other name they are separated by spaces.
        raw_ids: In .csv and .tsv, put no apostrophe before an id such as =1+1.
        **keys: The data keys, and model, epoch (walks from each node), walk_len, p, q,
            metapaths, seed and threads. `p`, `q` and `metapaths` imply their model.

    Returns:
        The path.

    Example:
        >>> pgl_dist.walks("edges.csv", "walks.txt", epoch=10, walk_len=20, q=0.5)
    """
    path = Path(output).expanduser()
    refuse_existing(path)
    if path.suffix.lower() in (".gz", ".bz2", ".xz", ".zip", ".zst", ".npy", ".npz", ".json"):
        raise UserError(f"{path}: walks are written as .txt, .csv, .tsv or .parquet. Rename it.")
    config = _config(keys)
    if isinstance(dataset, str | os.PathLike) and "dataset" not in keys:
        graph = load_dataset(config.changed(dataset=dataset))
    else:
        graph = load_graph(dataset, **{k: v for k, v in keys.items() if k not in _WALK_KEYS})
    names, separator = graph.ids.text(), _SEPARATORS.get(path.suffix.lower(), " ")
    with creating(path) as draft:
        if path.suffix.lower() == ".parquet":
            write_parquet(draft, ({"walk": piece} for piece in _pieces(graph, config, names)))
        else:
            cells, joint = _cells(names, separator, raw_ids), from_texts([separator])[0]
            with draft.open("wb") as file:
                for piece in _pieces(graph, config, cells):
                    write_lines(file, [pc.binary_join(piece, joint)], "")
    return path


def _config(keys: dict[str, Any]) -> SkipGramConfig:
    known = [name for name in (*_WALK_KEYS, *DataKeys.model_fields) if name not in GNN_KEYS]
    for name in keys:
        if name not in known:
            raise UserError(
                f"walks: the key '{name}' has no use here.{suggestion(name, known)} The keys are "
                f"those that read edges and nodes, and: {', '.join(_WALK_KEYS)}."
            )
    model = "deepwalk"
    if "metapaths" in keys:
        model = "metapath2vec"
    elif "p" in keys or "q" in keys:
        model = "node2vec"
    config = check_keys(SkipGramConfig, {"model": model, **keys}, "walks")
    if config.model == "line" or not config.epoch:
        raise UserError(
            "walks: model=line and epoch=0 take no walks. Use deepwalk, node2vec or metapath2vec, "
            "with epoch=1 or more."
        )
    return config


def _cells(names: pa.Array, separator: str, raw_ids: bool) -> pa.Array:
    if separator != " ":
        cells = Cells(separator, guard=not raw_ids)
        text = cells.of(names)
        cells.warn()
        return text
    unfit = names.filter(pc.match_substring_regex(names, WHITE_SPACE))
    if len(unfit):
        raise UserError(
            f"{len(unfit):,} of the ids hold white space, such as {unfit[0].as_py()!r}, so spaces "
            "cannot separate them. Write to a .tsv, .csv or .parquet file."
        )
    return names


def _pieces(graph: Graph, keys: SkipGramConfig, names: pa.Array) -> Iterator[pa.Array]:
    """Lists of `names`. A walk that reaches a node with no way on is shorter."""
    config = settle(keys, Group("cpu"))
    config = config.changed(sample_workers=config.threads)
    sampler, step = make_sampler(graph, config), _STEPS_A_PIECE // config.walk_len
    with phase("Walking", config.epoch * len(sampler.starts)) as walking:
        for epoch in range(config.epoch):
            order = epoch_order(sampler.starts, config.seed, epoch)
            for start in range(0, len(order), step):
                items = np.arange(start, min(start + step, len(order)))
                rows = sampler.walk(order[items], items, epoch)[:, : config.walk_len]
                offsets = np.concatenate([[0], np.cumsum((rows >= 0).sum(axis=1))])
                steps = names.take(from_numbers(rows[rows >= 0]))
                yield pa.LargeListArray.from_arrays(from_numbers(offsets), steps)
                walking.advance(len(items))
