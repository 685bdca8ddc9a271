"""Two-layer sampled GraphSAGE in PyTorch. A peer supplies the layer and the loader."""

import itertools
import json
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.nn import functional

WARM_STEPS = 3
Batch = tuple[list[Any], Any, Any]  # a block for each layer, the input rows, and the truth


class Tool(ABC):
    """`job` has our trainer's keys, and `data` has the arrays that sampled_job wrote."""

    def __init__(self, job: SimpleNamespace, data: SimpleNamespace) -> None:
        self.job, self.data = job, data

    @abstractmethod
    def layer(self, in_size: int, out_size: int) -> Any:
        """A module that takes a block and its input rows."""

    @abstractmethod
    def loader(self, nodes: Any, fan_out: list[int], **options: Any) -> Any:
        """`fan_out` has the input layer first, and -1 takes all neighbours."""

    @abstractmethod
    def unpack(self, loaded: Any) -> Batch: ...

    def loss(self, outputs: Any, truth: Any) -> Any:
        return functional.cross_entropy(outputs, truth)

    def seed(self, seed: int) -> None:
        torch.manual_seed(seed)


class Sage(torch.nn.Module):
    def __init__(self, tool: Tool) -> None:
        super().__init__()
        hidden, classes = tool.job.hidden_size, int(tool.data.labels.max()) + 1
        self.first = tool.layer(tool.data.features.shape[1], hidden)
        self.second = tool.layer(hidden, classes if tool.job.trainer == "sampled" else hidden)
        self.dropout = torch.nn.Dropout(tool.job.dropout)

    def forward(self, blocks: list[Any], x: Any) -> Any:
        return self.second(blocks[1], self.dropout(self.first(blocks[0], x).relu_()))


def train(tool: Tool, model: Sage, steps: int) -> Iterator[float]:
    """Yields the time at the end of each step."""
    job = tool.job
    workers = {"num_workers": job.workers, "persistent_workers": job.workers > 0}
    loader = tool.loader(tool.data.train, job.fan_out, shuffle=True, **workers)
    optimizer = torch.optim.Adam(
        model.parameters(), job.learning_rate, weight_decay=job.weight_decay
    )
    for loaded in itertools.islice(itertools.chain.from_iterable(itertools.repeat(loader)), steps):
        blocks, x, truth = tool.unpack(loaded)
        loss = tool.loss(model(blocks, x), truth)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield time.perf_counter()


def step_seconds(tool: Tool) -> float:
    ends = list(train(tool, Sage(tool), WARM_STEPS + tool.job.steps))
    return float((ends[-1] - ends[WARM_STEPS - 1]) / tool.job.steps)


def accuracy(tool: Tool, seed: int) -> float:
    """Of the last weights on the test nodes, with all of their neighbours."""
    tool.seed(seed)
    model, hits = Sage(tool), 0
    list(train(tool, model, tool.job.steps))
    model.eval()
    with torch.no_grad():
        for blocks, x, truth in map(tool.unpack, tool.loader(tool.data.test, [-1, -1])):
            hits += int((model(blocks, x).argmax(1) == truth).sum())
    return hits / len(tool.data.test)


def main(make_tool: type[Tool]) -> None:
    """Prints the accuracy for each of the job's `seeds`, or without them the seconds of a step."""
    arrays, job = sys.argv[1], SimpleNamespace(**json.loads(sys.argv[2]))
    torch.set_num_threads(job.threads)
    data = SimpleNamespace(**{name: torch.from_numpy(a) for name, a in np.load(arrays).items()})
    tool = make_tool(job, data)
    result = [accuracy(tool, seed) for seed in job.seeds] if job.seeds else [step_seconds(tool)]
    print("RESULT", json.dumps(result))
