"""The start of a run's folder, for a job and for an update that goes on training."""

from collections.abc import Mapping
from contextlib import closing
from typing import TYPE_CHECKING

from pgl_dist.distributed.group import Group
from pgl_dist.graph.graph import Graph
from pgl_dist.runs.contents import DATA
from pgl_dist.runs.folder import RunFolder
from pgl_dist.runs.seen import write_seen
from pgl_dist.training.loop import Loop
from pgl_dist.training.resuming import fingerprints
from pgl_dist.training.trainer import Trainer

if TYPE_CHECKING:
    from pgl_dist.config.run import RunKeys
    from pgl_dist.runs.update_job import UpdateJob


def begin_run(
    folder: RunFolder, trainer: Trainer, config: "RunKeys", prints: Mapping[str, str]
) -> None:
    """Stores all that the run needs to stand without its inputs."""
    folder.begin(config, prints, keep=config.resume)
    if isinstance(trainer.data, Graph) and not (folder.path / DATA).exists():
        trainer.data.save(folder.path / DATA)
    if trainer.seen:
        write_seen(folder.path, trainer.seen)
    trainer.begin(folder)


def train_update(job: "UpdateJob", trainer: Trainer, stored: "RunKeys") -> None:
    """Takes a trainer through the loop on one rank, and leaves a finished run in `job.folder`.

    The run stores the keys `stored`, which should train a full run on all of its rows.
    """
    with closing(trainer):
        begin_run(job.folder, trainer, stored, fingerprints(trainer))
        job.folder.record_start()
        Loop(trainer, Group("cpu"), job.folder, job.warnings).run()
