"""Reads a finished run."""

import html
import os
from collections.abc import Iterable
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pgl_dist.config.user_models import ModelSource
from pgl_dist.errors import UserError
from pgl_dist.graph.run_vectors import finished_run
from pgl_dist.results.id_index import IdIndex
from pgl_dist.results.predicting_run import PredictingRun
from pgl_dist.results.queries import RunQueries

if TYPE_CHECKING:
    import pandas as pd

NodeId = str | int | np.integer[Any]


class Neighbor(NamedTuple):
    id: str
    similarity: float  # the cosine


class Run(RunQueries, PredictingRun):
    """A finished run. `train` and `load_run` return one.

    Ids are text, and an integer stands for its digits: 7 finds the node "7", and never "007".

    Example:
        >>> run = pgl_dist.load_run("runs/first")
        >>> run.metrics, run.vector(7), run.neighbors(7)
    """

    def vector(self, node: NodeId) -> np.ndarray:
        """Looks up one node.

        Args:
            node: Its id.

        Returns:
            float32 [columns].

        Example:
            >>> run.vector("user:7")
        """
        return np.asarray(self.vectors([node])[0])

    def vectors(self, nodes: Iterable[NodeId]) -> np.ndarray:
        """Looks up several nodes.

        Args:
            nodes: Their ids.

        Returns:
            float32 [len(nodes), columns], in the order given.

        Example:
            >>> run.vectors([7, 8, 9]).mean(axis=0)
        """
        return np.asarray(self.embeddings[self._rows(nodes)])

    def neighbors(self, node: NodeId, top: int = 10, *, type: str | None = None) -> list[Neighbor]:
        """Finds the other nodes whose vectors have the highest cosine with this one's.

        The search is exact. It reads the file once, and holds a few megabytes of it at a time.

        Args:
            node: Its id.
            top: The most neighbours.
            type: List only nodes of this type.

        Returns:
            (id, similarity) pairs, best first.

        Example:
            >>> run.neighbors("item:3", top=5, type="item")
        """
        from pgl_dist.results.nearest import nearest

        found = nearest(self, self._rows([node]), top, type, threads=1)
        return [Neighbor(target, cosine) for _, _, target, cosine in found]

    def to_pandas(self) -> "pd.DataFrame":
        """Returns a copy of all the vectors, indexed by id. It needs pandas.

        Example:
            >>> run.to_pandas().loc["7"]
        """
        try:
            import pandas as pd
        except ModuleNotFoundError:
            raise UserError("to_pandas needs pandas: pip install pandas") from None
        return pd.DataFrame(np.array(self.embeddings), pd.Index(list(self.ids), name="id"))

    def export(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        *,
        raw_ids: bool = False,
        model: ModelSource | None = None,
        dtype: str = "float32",
    ) -> Path:
        """Writes the run in a form that another tool reads.

        Args:
            path: It must be new.
            format: word2vec, tsv, parquet, npz, projector, paddle, or inference for a GNN that
                serves any graph. By default a name that ends in .tsv, .parquet or .npz gets that
                format, and one in .txt word2vec.
            raw_ids: In tsv, put no apostrophe before an id that a spreadsheet would run.
            model: For inference, your own model's code, as in `predict`.
            dtype: For parquet and npz, float16 halves the vectors' size.

        Returns:
            The path.

        Example:
            >>> run.export("vectors.parquet")
        """
        from pgl_dist.results.exports.formats import export
        from pgl_dist.results.exports.source import Source

        if model is not None and format != "inference":
            raise UserError("Only the format inference needs a model's code. Leave it out.")
        stored = (self.config.trainer, self.ids, self.vector_file, self.labels)
        source = Source(self.path, *stored, raw_ids, model or self.own_model, dtype)
        return export(source, format, Path(path).expanduser())

    def report(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Writes one HTML page about the run. It needs matplotlib.

        Args:
            path: Default: report.html in the run folder.

        Returns:
            The path.

        Example:
            >>> run.report("first.html")
        """
        from pgl_dist.results.report.page import ReportInputs, write_report

        subject = ReportInputs(
            self.path,
            self.config,
            self.result,
            self.history,
            self.ids,
            self.vector_file,
            self.labels,
        )
        return write_report(subject, Path(path or self.path / "report.html").expanduser())

    def __contains__(self, node: object) -> bool:
        return bool(self._index.rows_of([str(node)])[0] >= 0)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __reduce__(self) -> tuple[type["Run"], tuple[Path]]:
        """A copy, or another process, opens the files for itself."""
        return Run, (self.path,)

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        facts = {
            "folder": self.path,
            "model": self.config.model,
            "vectors": f"{self.vector_file.rows:,} nodes, {self.vector_file.columns} columns",
            "epochs": len(self.result["loss"]),
            **{k: f"{v:.4f}" if isinstance(v, float) else v for k, v in self.metrics.items()},
        }
        rows = (f"<tr><th>{html.escape(k)}<td>{html.escape(str(v))}" for k, v in facts.items())
        return f"<table>{''.join(rows)}</table>"

    @cached_property
    def _index(self) -> IdIndex:
        return IdIndex(self.ids)

    def _rows(self, nodes: Iterable[NodeId]) -> np.ndarray:
        if isinstance(nodes, str | Integral):
            raise UserError(f"vectors takes a list of ids. For one node, call vector({nodes!r}).")
        names = [str(node) for node in nodes]
        rows = self._index.rows_of(names)
        if len(missing := np.flatnonzero(rows < 0)):
            more = f", nor {len(missing) - 1:,} more of those given" if len(missing) > 1 else ""
            known = ", ".join(repr(self.ids[row]) for row in range(min(3, len(self.ids))))
            raise UserError(
                f"The run {self.path} has no node {names[missing[0]]!r}{more}. "
                f"Its ids are in nodes.txt, and begin with {known}."
            )
        return rows


def load_run(path: str | os.PathLike[str]) -> Run:
    """Opens a finished run, without importing Paddle.

    Args:
        path: The folder that `train` wrote.

    Returns:
        The run. Each of its files is read when it is first needed.

    Example:
        >>> pgl_dist.load_run("runs/first").metrics
    """
    return Run(finished_run(path))
