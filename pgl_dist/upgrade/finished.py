"""A finished run of an earlier format. It is upgraded in memory, so its folder may be read-only."""

from functools import cached_property
from pathlib import Path
from typing import Any

from easydict import EasyDict

from pgl_dist.config.data import DataKeys
from pgl_dist.errors import UserError
from pgl_dist.evaluation.link_folder import LINKS
from pgl_dist.evaluation.links import LinkTest
from pgl_dist.graph.graph import Graph
from pgl_dist.partition.load import load_uncut
from pgl_dist.runs.contents import CONFIG, RESULT
from pgl_dist.runs.run import Run
from pgl_dist.upgrade.earlier import Earlier
from pgl_dist.upgrade.hold_outs import earlier_hold_out, earlier_link_test, has_its_edges
from pgl_dist.upgrade.keys import todays_keys
from pgl_dist.upgrade.node_data import todays_schema, with_earlier_split


def open_earlier(path: Path) -> Run:
    earlier = Earlier.as_stored(path)
    return EarlierRun(earlier) if earlier.stands_alone else RunWithoutData(earlier)


class EarlierRun(Run):
    def __init__(self, earlier: Earlier) -> None:
        super().__init__(earlier.path)
        self._earlier = earlier

    @cached_property
    def config(self) -> EasyDict:
        return EasyDict(todays_keys(self._earlier))


class RunWithoutData(EarlierRun):
    """Of format 1 or 2."""

    @cached_property
    def result(self) -> dict[str, Any]:
        return {"warnings": [], **(super().document(RESULT) or {})}

    def document(self, name: str) -> dict[str, Any] | None:
        content = super().document(name)
        return todays_schema(self._earlier, content) if name == "schema.json" else content

    @cached_property
    def graph(self) -> Graph | None:
        """Such a run kept no graph, so its dataset is read again."""
        keys = DataKeys.among(self.config, str(self.path / CONFIG))
        try:
            graph = load_uncut(keys)
        except UserError:
            return None
        if not graph.ids.text().equals(self.ids.text()):
            return None
        if self._earlier.is_gnn:
            return with_earlier_split(self._earlier, graph)
        return graph if has_its_edges(self._earlier, graph) else None

    @cached_property
    def training_graph(self) -> Graph | None:
        if (self.path / LINKS / "graph").exists():
            return super().training_graph
        return self.graph and self._in_place_of_own(self.graph)

    @cached_property
    def link_test(self) -> LinkTest | None:
        return earlier_link_test(self)

    def update(self, *arguments: Any, **keys: Any) -> Run:
        raise UserError(
            f"The run {self.path} is of an earlier release, which kept no copy of its graph, so it "
            f"takes no update. Train it once more: pgl-dist train {self.path / CONFIG} "
            "output=FOLDER. That run can be updated."
        )

    def _in_place_of_own(self, graph: Graph) -> Graph:
        if (self.path / LINKS / "graph").exists():
            return graph
        return earlier_hold_out(graph, self._earlier.keys).known
