"""A finished run of an earlier format. It is upgraded in memory, so its folder may be read-only."""

from functools import cached_property
from pathlib import Path
from typing import Any

from easydict import EasyDict

from pgl_dist.config.data import DataKeys
from pgl_dist.config.keys import check_keys
from pgl_dist.data.load import load_dataset
from pgl_dist.errors import UserError
from pgl_dist.evaluation.link_folder import LINKS
from pgl_dist.evaluation.links import LinkTest
from pgl_dist.graph.graph import Graph
from pgl_dist.partition.folder import is_partition_folder
from pgl_dist.partition.whole import read_whole
from pgl_dist.runs.contents import RESULT
from pgl_dist.runs.run import Run
from pgl_dist.upgrade.hold_outs import earlier_link_test
from pgl_dist.upgrade.steps import STEPS, earlier_run, todays_document, todays_keys


class EarlierRun(Run):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._earlier = earlier_run(path)

    @cached_property
    def config(self) -> EasyDict:
        return EasyDict(todays_keys(self._earlier))

    @cached_property
    def result(self) -> dict[str, Any]:
        return {"warnings": [], **(super().document(RESULT) or {})}

    def document(self, name: str) -> dict[str, Any] | None:
        return todays_document(self._earlier, name, super().document(name))

    @cached_property
    def graph(self) -> Graph | None:
        """Such a run kept no graph, so its dataset is read again."""
        graph = self._read_dataset()
        if graph is None or not graph.ids.text().equals(self.ids.text()):
            return None
        for step in STEPS:
            graph = step.graph(self._earlier, graph)
            if graph is None:
                return None
        return graph

    @cached_property
    def training_graph(self) -> Graph | None:
        if (self.path / LINKS / "graph").exists():
            return super().training_graph
        return self.graph and self._in_place_of_own(self.graph)

    @cached_property
    def link_test(self) -> LinkTest | None:
        return earlier_link_test(self)

    def _in_place_of_own(self, graph: Graph) -> Graph:
        if not (self.path / LINKS / "graph").exists():
            for step in STEPS:
                graph = step.training_graph(self._earlier, graph)
        return graph

    def _read_dataset(self) -> Graph | None:
        values = {name: self.config[name] for name in DataKeys.model_fields if name in self.config}
        keys = check_keys(DataKeys, values, str(self.path / "config.yaml"))
        try:
            if keys.dataset and is_partition_folder(keys.dataset):
                return read_whole(keys.dataset)
            return load_dataset(keys)
        except UserError:
            return None
