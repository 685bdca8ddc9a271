"""The methods of `Run` that answer for many nodes at once.

Every job opens its run, so what they need is imported only when they are called.
"""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pgl_dist.graph.graph import Graph
from pgl_dist.runs.stored import StoredRun

if TYPE_CHECKING:
    from pgl_dist.results.answers import Answers
    from pgl_dist.results.recommending import Recommending

GraphSource = Graph | str | os.PathLike[str] | None


class RunQueries(StoredRun):
    def recommend(
        self,
        nodes: Iterable[Any] | os.PathLike[str] | None = None,
        top: int = 10,
        *,
        relation: str | None = None,
        graph: GraphSource = None,
        approximate: bool = False,
        threads: int | None = None,
    ) -> "Answers":
        """Ranks each node's targets, leaving out those that it had in training.

        Args:
            nodes: Ids, or the Path of a file of them. Default: all of the relation's sources.
            top: The most targets of a node.
            relation: Such as "user-item" or "user-buy-item". Default: the run's own.
            graph: The graph that the run trained on, or its path, if the dataset has moved.
            approximate: Search an index, which needs the `search` extra.
            threads: Default: one for each core.

        Returns:
            Rows of id, rank (from 1), target and score.

        Example:
            >>> run.recommend(top=20).write("lists.csv")
        """
        return self._recommending(relation, graph).lists(nodes, top, approximate, threads)

    def recommend_new(
        self, history: Any, top: int = 10, *, threads: int | None = None, **keys: Any
    ) -> "Answers":
        """Ranks items for users that a run of the recipe `recommend` has not seen.

        Args:
            history: A dict from each user's name to its items, oldest first. Or `user, item`
                pairs, as `score` takes them.
            top: The most items of a user.
            threads: Default: one for each core.
            **keys: How to read a file, such as `columns` and `header`.

        Returns:
            Rows of id, rank (from 1), target and score.

        Example:
            >>> list(run.recommend_new({"ann": ["item:3", "item:8"]}, top=5))
        """
        return self._recommending().new_lists(history, keys, top, threads)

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
        """Scores pairs of nodes as `recommend` does, whether they have an edge or not.

        Args:
            pairs: A file, a list, an array or a table of `source, target` rows.
            relation: Gives the types of ids that are written without one. Default: the run's own.
            graph: The graph that the run trained on, or its path, if the dataset has moved.
            threads: Default: one for each core.
            **keys: How to read a file, such as `columns` and `header`.

        Returns:
            Rows of source, target and score, in the order given.

        Example:
            >>> [(source, target, score)] = run.score([("user:7", "item:3")])
        """
        return self._recommending(relation, graph).scores(pairs, keys, threads)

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
        from pgl_dist.results.nearest import nearest

        rows = np.arange(len(self.ids))
        return nearest(self, rows, top, type, approximate=approximate, threads=threads)

    @cached_property
    def _by_relation(self) -> dict[str | None, "Recommending"]:
        return {}

    def _recommending(self, name: str | None = None, graph: GraphSource = None) -> "Recommending":
        from pgl_dist.results.recommending import Recommending

        if graph is not None:
            return Recommending(self, name, graph if isinstance(graph, Graph) else Path(graph))
        if name not in self._by_relation:
            self._by_relation[name] = Recommending(self, name, None)
        return self._by_relation[name]
