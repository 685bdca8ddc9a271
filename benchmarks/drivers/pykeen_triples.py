"""PyKEEN's ComplEx with inverse relations, each query scored against all entities.

Its DistMult and TransE take no matrix product there, and are many times slower.
"""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from pykeen.models import ComplEx
from pykeen.training import LCWATrainingLoop
from pykeen.training.callbacks import TrainingCallback
from pykeen.triples import CoreTriplesFactory

from benchmarks.drivers.triples import PeerJob


class TimeIsUp(Exception):
    pass


class ComplexDropout(torch.nn.Dropout):
    """PyKEEN's own dropout fails on complex numbers, and without any its models overfit."""

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return torch.view_as_complex(super().forward(torch.view_as_real(values)))


def rows_of(representation: Any) -> np.ndarray:
    values = representation(indices=None).detach()
    return np.asarray(torch.cat([values.real, values.imag], dim=1).numpy())


def main() -> None:
    job = PeerJob()
    options, settings = job.options, job.options.settings
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    triples = torch.from_numpy(np.loadtxt(options.triples, np.int64))
    factory = CoreTriplesFactory.create(
        triples, options.entities, options.relations, create_inverse_triples=True
    )
    start = partial(torch.nn.init.normal_, std=settings["start"])
    model = ComplEx(
        triples_factory=factory,
        embedding_dim=settings["width"] // 2,
        loss="crossentropy",
        entity_initializer=start,
        relation_initializer=start,
        regularizer=None,
        random_seed=0,
    )
    for table in (model.entity_representations[0], model.relation_representations[0]):
        table.dropout = ComplexDropout(settings["dropout"])

    class Snapshots(TrainingCallback):
        def post_batch(self, *_: Any, **__: Any) -> None:
            if job.is_due:
                model.eval()
                relations = rows_of(model.relation_representations[0])
                job.save(rows_of(model.entity_representations[0]), relations[::2], relations[1::2])
                model.train()
            if job.is_over:
                raise TimeIsUp

    optimizer = torch.optim.Adam(model.parameters(), settings["rate"], fused=True)
    loop = LCWATrainingLoop(
        model=model,
        triples_factory=factory,
        optimizer=optimizer,
        automatic_memory_optimization=False,
    )
    job.start()
    with suppress(TimeIsUp):
        loop.train(
            factory,
            num_epochs=10**6,
            batch_size=settings["batch"],
            use_tqdm=False,
            callbacks=Snapshots(),
        )


if __name__ == "__main__":
    main()
