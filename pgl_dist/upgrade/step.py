"""An earlier run, and what one area of the product must do to bring it up to date."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pgl_dist.config.run import RunKeys
from pgl_dist.distributed.group import Group
from pgl_dist.graph.graph import Graph
from pgl_dist.training.trainer import Inputs


@dataclass(frozen=True)
class Earlier:
    """A run as its own release stored it."""

    path: Path
    format: int
    keys: dict[str, Any]  # its config.yaml
    fingerprint: str  # of its data, as `earlier_fingerprint` makes it

    @property
    def finished(self) -> bool:
        return (self.path / "result.json").exists()


class Step:
    """Every method is given runs of all trainers, and by default changes nothing."""

    def keys(self, earlier: Earlier, keys: dict[str, Any]) -> None:
        """Changes `keys` so that today they mean what the stored ones meant."""

    def document(
        self, earlier: Earlier, name: str, content: dict[str, Any] | None
    ) -> dict[str, Any] | None:
        """A JSON file of the run in today's form. `content` is None if the run lacks the file."""
        return content

    def graph(self, earlier: Earlier, graph: Graph) -> Graph | None:
        """From the dataset as today's readers give it, to what the run had: its split, say.

        None if this is not the data that the run was trained on.
        """
        return graph

    def training_graph(self, earlier: Earlier, graph: Graph) -> Graph:
        """From what `graph` gave, for a finished run that stored no training graph."""
        return graph

    def resume(
        self, earlier: Earlier, config: RunKeys, inputs: Inputs, group: Group
    ) -> tuple[RunKeys, Inputs]:
        """Makes a job go on with the data and the splits that the run began with.

        Every rank calls it, at each resume. It refuses data that has changed.
        """
        return config, inputs
