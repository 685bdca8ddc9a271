"""A model family is one folder and one line of the registry."""

import sys

import numpy as np
import pytest

import pgl_dist
from pgl_dist.config import families
from tests.support.stopping import train_until

FOLDER = {
    "__init__.py": """
from pgl_dist.config.families import Family, TrainerSpec

trainer = TrainerSpec(f"{__name__}.model:DegreeKeys", f"{__name__}.model:DegreeTrainer")
FAMILY = Family(("degree",), {"degree": trainer}, f"{__name__}.model:FittedDegree")
""",
    "model.py": """
import numpy as np

from pgl_dist.config.keys import key
from pgl_dist.config.run import RunKeys
from pgl_dist.data.load import load_dataset, load_graph
from pgl_dist.graph.arrow import from_texts
from pgl_dist.ranking.scorers import fixed_scorer
from pgl_dist.runs.fitted import FittedModel
from pgl_dist.runs.update_job import Change
from pgl_dist.training.beginning import train_update
from pgl_dist.training.trainer import Inputs, StepReport, Trainer


class DegreeKeys(RunKeys):
    gain: float = key(1.0, "What an epoch adds for each edge.")


class DegreeTrainer(Trainer):
    engine, sample_unit, steps_per_epoch = "numpy", "nodes", 1

    def __init__(self, config, inputs, group):
        self.config, self.data = config, load_dataset(config, inputs.graph)
        self.seen = inputs.seen(config, self.data)
        self.sums = np.zeros((self.data.num_nodes, 1), np.float32)

    def train(self, first_step):
        for _ in range(first_step, self.config.epoch):
            self.sums[:, 0] += self.config.gain * self.data.outdegree()
            yield StepReport(1, {"loss": (1.0, 1.0)}, {"samples": len(self.sums)})

    def evaluate(self):
        return {}

    def state_dict(self):
        return {"sums": self.sums}

    def load_state_dict(self, checkpoint):
        self.sums = checkpoint.tensor("sums").read()

    def persistables(self):
        return {"sums": "sums"}

    def finish(self, folder, last):
        folder.write_nodes(self.data.ids, None)
        folder.write_embeddings(self.sums.shape, [self.sums])
        return {}


class FittedDegree(FittedModel):
    def scorer(self, relation):
        return fixed_scorer(np.array(self.run.embeddings[:, 0]))

    def update(self, job):
        job.take_rows([from_texts(column) for column in zip(*job.rows)])
        old = self.run.graph
        ends = np.repeat(old.nodes, old.outdegree()), old.neighbors
        graph = load_graph([*zip(*map(old.ids.take, ends)), *job.rows])
        config = DegreeKeys(**{**self.run.config, "dataset": None})
        train_update(job, DegreeTrainer(config, Inputs(job.folder, graph), None), config)
        return Change(graph.num_nodes - old.num_nodes, old.num_edges, len(job.rows))
""",
}


@pytest.fixture
def degree_family(write, tmp_path, monkeypatch):
    for name, code in FOLDER.items():
        write(f"degree_family/{name}", code)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(families, "FAMILIES", [*families.FAMILIES, "degree_family"])
    yield
    for name in ("degree_family", "degree_family.model"):
        sys.modules.pop(name, None)


def test_a_new_family_trains_resumes_answers_and_exports(degree_family, write, cli):
    write("edges.txt", "hub a\nhub b\nhub c\nc far\n")
    keys = {"model": "degree", "dataset": "edges.txt", "gain": 2.0, "epoch": 3, "log_every": 1}
    train_until(1, {}, output="run", **keys)
    assert cli("train", "run/config.yaml", "resume=true")[0] == 0
    run = pgl_dist.load_run("run")
    assert run.vector("hub") == np.float32(3 * 2 * 3)
    assert [target for _, _, target, _ in run.recommend(["far"], top=1)] == ["hub"]
    assert run.export("vectors.parquet").exists()


def test_a_new_family_updates_through_the_shared_loop(degree_family, write):
    write("edges.txt", "hub a\nhub b\nhub c\nc far\n")
    run = pgl_dist.train({"model": "degree", "dataset": "edges.txt", "epoch": 1})
    new = run.update([("hub", "d"), ("a", "b")], "second")
    assert (new.vector("hub"), run.vector("hub")) == (4, 3)
    [record] = new.updates
    assert (record["parent"], record["new_nodes"], record["drift"]) == (str(run.path), 1, 0)
    assert not record["full_run_due"]
    with pytest.raises(pgl_dist.UserError, match="has these rows already"):
        new.update([("a", "b"), ("hub", "d")], "third")
    third = new.update([("hub", name) for name in "efg"], "third")
    assert third.updates[-1]["full_run_due"] and "A full run is due" in third.warnings[0]
