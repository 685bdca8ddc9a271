"""The public face of a finished run.

Every job opens its run, so what a method needs is imported only when it is called.
"""

import json
import os
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from numbers import Integral
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from easydict import EasyDict

from pgl_dist.config.families import family_of
from pgl_dist.config.user_models import ModelSource
from pgl_dist.data.tabular.frames import as_arrow
from pgl_dist.errors import UserError
from pgl_dist.graph.graph import Graph, open_graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.graph.node_data import Labels
from pgl_dist.graph.run_vectors import (
    FRAME_KIND,
    FRAME_SOURCE,
    finished_run,
    run_file,
    run_has,
    run_ids,
    source_run,
)
from pgl_dist.runs.contents import DATA, RESULT, UPDATES, UPDATES_FORMAT
from pgl_dist.runs.frame_ids import IdForm, Ids
from pgl_dist.runs.id_index import IdIndex
from pgl_dist.storage.checksums import Damaged
from pgl_dist.storage.vector_file import VectorFile
from pgl_dist.storage.versions import RUN_FORMAT, read_run_marker, read_versioned

if TYPE_CHECKING:
    import pandas as pd

    from pgl_dist.evaluation.links import LinkTest
    from pgl_dist.runs.answers import Answers
    from pgl_dist.runs.fitted import FittedModel
    from pgl_dist.runs.predictions import Predictions
    from pgl_dist.runs.recommending import Recommending

GraphSource = Graph | str | os.PathLike[str] | None
NodeId = str | int | np.integer[Any]


class Neighbor(NamedTuple):
    id: str
    similarity: float  # the cosine


class Run:
    """A finished run. `train` and `load_run` return one.

    Ids are text, and an integer stands for its digits: 7 finds the node "7", and never "007".

    Example:
        >>> run = pgl_dist.load_run("runs/first")
        >>> run.metrics, run.vector(7), run.neighbors(7)
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        # The code of a user's own model. `train` sets it, and it is never taken from the folder.
        self.own_model: ModelSource | None = None
        self._verified: dict[str, Path] = {}
        self._by_relation: dict[str | None, Recommending] = {}

    @cached_property
    def ids(self) -> NodeIds:
        """The original ids, in the order of the rows of `embeddings`."""
        return run_ids(self.path, self.vector_file)

    @property
    def embeddings(self) -> np.ndarray:
        """float32 [nodes, columns], mapped read-only from the file."""
        return self.vector_file.mapped

    @cached_property
    def vector_file(self) -> VectorFile:
        """embeddings.npy, for reading in pieces."""
        return VectorFile(self.file("embeddings.npy"))

    @cached_property
    def config(self) -> EasyDict:
        """Every key as it was resolved."""
        return EasyDict(read_run_marker(self.path)["keys"])

    @cached_property
    def result(self) -> dict[str, Any]:
        """The content of result.json."""
        return self._parse(RESULT, self.file(RESULT).read_bytes())

    @property
    def metrics(self) -> dict[str, Any]:
        """The final scores. Empty if there were no labels, or if eval_every was 0."""
        return dict(self.result["metrics"])

    @property
    def warnings(self) -> list[str]:
        """What the job warned of. Each is a fact about the data or the machine."""
        return list(self.result["warnings"])

    @property
    def updates(self) -> list[dict[str, Any]]:
        """A record of each `update` since the last full run, oldest first.

        It has the `parent` run, `new_nodes`, `new_edges`, the `drift`, which is 1 - the mean cosine
        of the parent's vectors with their new ones, and `full_run_due`.
        """
        if not run_has(self.path, UPDATES):
            return []
        return list(read_versioned(self.file(UPDATES), UPDATES_FORMAT)["updates"])

    @cached_property
    def history(self) -> list[dict[str, Any]]:
        """The records of metrics.jsonl, whose `kind` is "step", "epoch" or "eval"."""
        lines = self.file("metrics.jsonl").read_bytes().splitlines()
        return [self._parse("metrics.jsonl", line) for line in lines]

    @cached_property
    def labels(self) -> Labels | None:
        """The labels that the graph had, by row."""
        if not run_has(self.path, "labels.npz"):
            return None
        path = self.file("labels.npz")
        try:
            with path.open("rb") as file, np.load(file) as stored:
                return Labels(stored["values"], tuple(stored["classes"].tolist()))
        except (ValueError, LookupError, EOFError, TypeError, zipfile.BadZipFile):
            raise Damaged(path, "it holds no labels") from None

    @cached_property
    def graph(self) -> Graph | None:
        """The graph as it was loaded, with its node data and any held-out edges.

        None for a run of a release that kept no graph, if its dataset has changed or is gone.
        """
        from pgl_dist.partition.folder import is_partition_folder, read_whole

        if not run_has(self.path, DATA):
            return None
        folder = self.file(DATA)
        return read_whole(folder) if is_partition_folder(folder) else open_graph(folder)

    @cached_property
    def training_graph(self) -> Graph | None:
        """`graph` without the held-out edges."""
        from pgl_dist.evaluation.link_folder import LINKS

        return open_graph(self.file(f"{LINKS}/graph")) if run_has(self.path, LINKS) else self.graph

    @cached_property
    def link_test(self) -> "LinkTest | None":
        """The held-out edges, and the non-edges that they are scored against."""
        from pgl_dist.evaluation.link_folder import LINKS, read_links

        if not (self.config.get("holdout") or self.config.get("test_edges")):
            return None
        return read_links(self.file(LINKS))

    def file(self, name: str) -> Path:
        """A file or a folder of the run, once it is known to be as it was written."""
        if name not in self._verified:
            self._verified[name] = run_file(self.path, name)
        return self._verified[name]

    def document(self, name: str) -> dict[str, Any] | None:
        """One of the run's JSON files. None if it has none of that name."""
        if not run_has(self.path, name):
            return None
        return self._parse(name, self.file(name).read_bytes())

    @cached_property
    def fitted(self) -> "FittedModel":
        """The part of the run that only its model family understands."""
        fitted_class = resolve_name(family_of(self.config.trainer).fitted_name)
        fitted: FittedModel = fitted_class(self)
        return fitted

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
        from pgl_dist.runs.search import nearest

        found = nearest(self, self._rows([node]), top, type, threads=1)
        return [Neighbor(target, cosine) for _, _, target, cosine in found]

    def recommend(
        self,
        nodes: Iterable[Any] | os.PathLike[str] | None = None,
        top: int = 10,
        *,
        candidates: Iterable[Any] | os.PathLike[str] | None = None,
        relation: str | None = None,
        graph: GraphSource = None,
        approximate: bool = False,
        threads: int | None = None,
    ) -> "Answers":
        """Ranks each node's targets, leaving out those that it had in training or disliked.

        Args:
            nodes: Ids, a table of them, or the Path of a file. One that the run does not know
                gets what is popular lately. Default: all of the relation's sources.
            top: The most targets of a node.
            candidates: The only targets to list, such as those in stock, in the forms of `nodes`.
            relation: Such as "user-item" or "user-buy-item". Default: the run's own.
            graph: A graph of the same nodes, or its path, in place of the run's own.
            approximate: Search an index, which needs the `search` extra.
            threads: Default: one for each core.

        Returns:
            Rows of id, rank (from 1), target and score.

        Example:
            >>> run.recommend(top=20).write("lists.csv")
        """
        return self._recommending(relation, graph).lists(
            nodes, top, candidates, approximate, threads
        )

    def recommend_new(
        self,
        history: Any,
        top: int = 10,
        *,
        candidates: Iterable[Any] | os.PathLike[str] | None = None,
        threads: int | None = None,
        **keys: Any,
    ) -> "Answers":
        """Ranks items for given histories, with a run of the recipe `recommend`.

        The history of a user that the run knows is joined to the items that it has for them.

        Args:
            history: A dict from each user's name to its items, oldest first. Or `user, item`
                pairs, as `score` takes them.
            top: The most items of a user.
            candidates: As for `recommend`.
            threads: Default: one for each core.
            **keys: How to read a file, such as `columns` and `header`.

        Returns:
            Rows of id, rank (from 1), target and score.

        Example:
            >>> list(run.recommend_new({"ann": ["item:3", "item:8"]}, top=5))
        """
        return self._recommending().new_lists(history, keys, top, candidates, threads)

    def new_vectors(self, history: Any, **keys: Any) -> dict[str, np.ndarray]:
        """Makes vectors for new users, to query an index of the run's item vectors.

        Args:
            history: As for `recommend_new`.
            **keys: How to read a file, such as `columns` and `header`.

        Returns:
            A float32 vector by user.

        Example:
            >>> run.new_vectors({"ann": ["item:3"]})["ann"] @ run.vector("item:8")
        """
        return self._recommending().new_vectors(history, keys)

    def score(
        self,
        pairs: Any,
        *,
        relation: str | None = None,
        graph: GraphSource = None,
        threads: int | None = None,
        **keys: Any,
    ) -> "Answers":
        """Scores pairs of nodes as `recommend` does, or a knowledge graph's triples.

        Args:
            pairs: A file, a list, an array or a table of `source, target` rows, or of
                `head, relation, tail` rows.
            relation: Gives the types of ids that are written without one. Default: the run's own.
            graph: A graph of the same nodes, or its path, in place of the run's own.
            threads: Default: one for each core.
            **keys: How to read a file, such as `columns` and `header`.

        Returns:
            Rows of source, target and score, in the order given. A triple gets head, relation,
            tail and score, and then the head_score and the tail_score whose mean that is.

        Example:
            >>> [(source, target, score)] = run.score([("user:7", "item:3")])
        """
        if not self.fitted.answers_triples:
            return self._recommending(relation, graph).scores(pairs, keys, threads)
        if relation is not None or graph is not None:
            raise UserError("Triples name their own relations, and need no graph. Leave both out.")
        from pgl_dist.runs.search import thread_count

        return self.fitted.score_triples(pairs, thread_count(threads), keys)

    def complete(
        self, queries: Any, top: int = 10, *, threads: int | None = None, **keys: Any
    ) -> "Answers":
        """Ranks the entities that could fill each query's open end, in a knowledge graph's run.

        Training triples are left out.

        Args:
            queries: A file, a list or a table of `head, relation, tail` rows. In each, one end is
                blank, None or "?".
            top: The most answers of a query.
            threads: Default: one for each core.
            **keys: How to read a file, such as `columns` and `header`.

        Returns:
            Rows of query (its row, from 1), rank (from 1), head, relation, tail and score.

        Example:
            >>> list(knowledge.complete([("ann", "lives_in", None)], top=3))
        """
        from pgl_dist.runs.search import at_least_one, thread_count

        return self.fitted.complete(queries, at_least_one("top", top), thread_count(threads), keys)

    def all_neighbors(
        self,
        top: int = 10,
        *,
        type: str | None = None,
        approximate: bool = False,
        threads: int | None = None,
    ) -> "Answers":
        """Finds, for every node, the other nodes whose vectors have the highest cosine with it.

        Args:
            top: The most neighbours of a node.
            type: List only neighbours of this type.
            approximate: Search an index, which needs the `search` extra.
            threads: Default: one for each core.

        Returns:
            Rows of id, rank (from 1), target and score, which is the cosine.

        Example:
            >>> run.all_neighbors(5, type="item").write("similar.parquet")
        """
        from pgl_dist.runs.search import nearest

        rows = np.arange(len(self.ids))
        return nearest(self, rows, top, type, approximate=approximate, threads=threads)

    def predict(
        self,
        graph: Any = None,
        nodes: Any = None,
        *,
        rows: Any = None,
        model: ModelSource | None = None,
        device: str = "auto",
        **keys: Any,
    ) -> "Predictions":
        """Applies the run's GNN to a graph, which is read as the training data was.

        Args:
            graph: A Graph, or anything that `load_graph` takes. Default: the training data.
            nodes: The ids to score, or a file of them. They are scored from their k-hop
                neighbourhoods alone. Default: all nodes.
            rows: For the recipe `relational`, a file or a table of the keys and times to predict
                for. `graph` is then a folder of newer tables, or a dict of them by name.
            model: Your own model's class, factory or "MODULE:CLASS", if the run trained one.
            device: "auto", "cpu" or "gpu".
            **keys: Data keys for the graph, such as `features`.

        Returns:
            The `ids`, their `values` and their `labels`, in the order of `nodes`.

        Example:
            >>> run.predict("today.csv", nodes=["alice"], features="people.csv").labels
        """
        if rows is not None:
            if nodes is not None or model is not None:
                raise UserError("rows takes neither nodes nor model. Leave them out.")
            return self.fitted.predict_rows(as_arrow(rows), as_arrow(graph), keys, device)
        found = self.fitted.predict(as_arrow(graph), nodes, as_arrow(keys), device, model)
        return replace(found, id_form=self.id_form)

    def update(
        self,
        edges: Any,
        output: str | os.PathLike[str] | None = None,
        *,
        threads: int | None = None,
        **keys: Any,
    ) -> "Run":
        """Makes a new run from this one and new rows. This one stays as it is.

        Args:
            edges: A file or a table of only the new rows. It is read as the run's dataset was.
            output: A new folder. Default: one under ./runs.
            threads: Default: one for each core.
            **keys: How to read the rows, such as `columns` and `header`; `relation`, which
                they all have; and for the recipe `recommend`, new items' `features`.

        Returns:
            The new run. The last of its `updates` says what has changed.

        Example:
            >>> run.update([(7, "newcomer")]).updates[-1]["new_nodes"]
        """
        from pgl_dist.runs.updating import update_run

        return load_run(update_run(self, as_arrow(edges), output, threads, as_arrow(keys)))

    def evaluate(
        self, test_edges: Any = None, *, labels: Any = None, **keys: Any
    ) -> dict[str, Any]:
        """Scores the run as it is stored. With no argument, on its own labels and held-out edges.

        Args:
            test_edges: A file or a table of later rows. Those that it trained on are left out.
            labels: A file or a table of `node, label` rows.
            **keys: How to read the one or the other, such as `columns` or `label_column`.

        Returns:
            The scores by name, as in `metrics`.

        Example:
            >>> run.evaluate("tomorrow.csv")["recall@20"]
        """
        from pgl_dist.runs.evaluate import evaluate_stored

        return evaluate_stored(self, labels, keys={**keys, "test_edges": test_edges})

    def to_pandas(self, ids: Ids = "auto") -> "pd.DataFrame":
        """Returns a copy of all the vectors, indexed by id. It needs pandas.

        Args:
            ids: `native` gives integers as integers, and a node's type in the column `kind`.
                `text` gives ids as nodes.txt has them. `auto` is `native` if the edges came with
                types, as from a DataFrame, and `text` if they came from text files.

        Example:
            >>> run.to_pandas().loc["7"], run.to_pandas("native").loc[7]
        """
        try:
            import pandas as pd
        except ModuleNotFoundError:
            raise UserError("to_pandas needs pandas: pip install pandas") from None
        kinds, index = None, None
        if self.id_form.is_native(ids):
            kinds, index = self.id_form.native(self.ids.text())
        named = pd.Index(list(self.ids) if index is None else index, name="id")
        frame = pd.DataFrame(np.array(self.embeddings), named)
        if kinds is not None:
            frame.insert(0, FRAME_KIND, kinds)
        frame.attrs[FRAME_SOURCE] = list(source_run(self.path))
        return frame

    def export(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        *,
        raw_ids: bool = False,
        model: ModelSource | None = None,
        dtype: str = "float32",
        relations: bool = False,
    ) -> Path:
        """Writes the run in a form that another tool reads.

        Args:
            path: It must be new.
            format: word2vec, tsv, parquet, npz, projector, paddle, or inference for a GNN that
                serves any graph. By default a name that ends in .tsv, .parquet or .npz gets that
                format, and one in .txt word2vec.
            raw_ids: In tsv and projector, put no apostrophe before an id such as =1+1.
            model: For inference, your own model's code, as in `predict`.
            dtype: For parquet and npz, float16 halves the vectors' size.
            relations: Write a knowledge graph's relations in place of its entities. The inverse
                of each follows it, as NAME^-1.

        Returns:
            The path.

        Example:
            >>> run.export("vectors.parquet")
        """
        from pgl_dist.runs.exports import Source, export

        if model is not None and format != "inference":
            raise UserError("Only the format inference needs a model's code. Leave it out.")
        source = Source(self, raw_ids, model or self.own_model, dtype, relations)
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
        if find_spec("matplotlib") is None:
            raise UserError(
                "A report needs matplotlib, which the `report` extra adds. "
                "Run: pip install matplotlib"
            )
        from pgl_dist.runs.report.page import write_report

        return write_report(self, Path(path or self.path / "report.html").expanduser())

    def __contains__(self, node: object) -> bool:
        return bool(self.id_index.rows_of([str(node)])[0] >= 0)

    def __fspath__(self) -> str:
        """So a run serves wherever its folder does."""
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __reduce__(self) -> tuple[Callable[[Path], "Run"], tuple[Path]]:
        """A copy, or another process, opens the files for itself."""
        return load_run, (self.path,)

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        import html

        from pgl_dist.runs.scores import score_lines

        facts = {
            "folder": self.path,
            "model": self.config.model,
            "vectors": f"{self.vector_file.rows:,} nodes, {self.vector_file.columns} columns",
            "epochs": len(self.result["loss"]),
        }
        facts |= dict(line.split(": ", 1) for line in score_lines(self.path, self.metrics))
        for update in self.updates[-1:]:
            shown = ("parent", "new_nodes", "new_edges", "drift", "full_run_due")
            facts |= {name: update[name] for name in shown}
        if self.warnings:
            facts["warnings"] = " ".join(self.warnings)
        rows = (f"<tr><th>{html.escape(k)}<td>{html.escape(str(v))}" for k, v in facts.items())
        return f"<table>{''.join(rows)}</table>"

    @cached_property
    def id_index(self) -> IdIndex:
        """It sorts the ids at its first use, so all that look them up share it."""
        return IdIndex(self.ids)

    @cached_property
    def id_form(self) -> IdForm:
        """The type in which the ids came."""
        facts = self.document(f"{DATA}/graph.json") or self.document(f"{DATA}/partition.json")
        return IdForm.of_store(facts or {})

    def _rows(self, nodes: Iterable[NodeId]) -> np.ndarray:
        if isinstance(nodes, str | Integral):
            raise UserError(f"vectors takes a list of ids. For one node, call vector({nodes!r}).")
        names = [str(node) for node in nodes]
        rows = self.id_index.rows_of(names)
        missing = np.flatnonzero(rows < 0)
        if len(missing):
            more = f", nor {len(missing) - 1:,} more of those given" if len(missing) > 1 else ""
            known = ", ".join(repr(self.ids[row]) for row in range(min(3, len(self.ids))))
            raise UserError(
                f"The run {self.path} has no node {names[missing[0]]!r}{more}. "
                f"Its ids are in nodes.txt, and begin with {known}."
            )
        return rows

    def _recommending(self, name: str | None = None, graph: GraphSource = None) -> "Recommending":
        from pgl_dist.runs.recommending import Recommending, graph_of_same_nodes

        if graph is not None:
            return Recommending(self, name, self._in_place_of_own(graph_of_same_nodes(self, graph)))
        if name not in self._by_relation:
            self._by_relation[name] = Recommending(self, name, None)
        return self._by_relation[name]

    def _in_place_of_own(self, graph: Graph) -> Graph:
        """What to rank in, when the user gives this graph."""
        return graph

    def _parse(self, name: str, text: bytes) -> dict[str, Any]:
        try:
            return dict(json.loads(text))
        except (ValueError, TypeError) as error:
            raise Damaged(self.path / name, str(error)) from None


def load_run(path: str | os.PathLike[str]) -> Run:
    """Opens a finished run, without importing Paddle.

    Args:
        path: The folder that `train` wrote.

    Returns:
        The run. Each of its files is read when it is first needed.

    Example:
        >>> pgl_dist.load_run("runs/first").metrics
    """
    folder = finished_run(path)
    if read_run_marker(folder)["format"] == RUN_FORMAT:
        return Run(folder)
    # The upgrade step knows every family, so it lies above this module.
    earlier: Run = resolve_name("pgl_dist.upgrade.finished:open_earlier")(folder)
    return earlier
