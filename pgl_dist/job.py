"""A whole job: join the ranks, claim the folder, make the trainer, run the loop."""

import errno
import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from pgl_dist.config.run import RunKeys
from pgl_dist.config.user_models import Factory, name_of, names_user_model
from pgl_dist.data.tabular.frames import as_arrow
from pgl_dist.devices import cuda
from pgl_dist.devices.host import default_threads, using_threads
from pgl_dist.devices.paddle_runtime import paddle_state_restored
from pgl_dist.distributed.agreement import require_same_data
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.join import join_group
from pgl_dist.distributed.lifeline import report_run_folder
from pgl_dist.errors import JobError, UserError
from pgl_dist.job_config import ConfigSource, build_config
from pgl_dist.progress import phase
from pgl_dist.runs.claim import claim_folder, private_files
from pgl_dist.runs.contents import DATA
from pgl_dist.runs.run import Run, load_run
from pgl_dist.runs.warning_log import keeping_warnings
from pgl_dist.training.beginning import begin_run
from pgl_dist.training.given_objects import set_aside, with_loaded_graph
from pgl_dist.training.loop import Loop
from pgl_dist.training.recorder import Callback, require_tensorboard
from pgl_dist.training.resuming import (
    fingerprints,
    inherited_keys,
    refuse_changed_data,
    refuse_changed_keys,
    require_same_keys,
)
from pgl_dist.training.trainer import Inputs, make_trainer
from pgl_dist.upgrade.resuming import is_finished_earlier, resume_as_begun, upgrade_in_place

log = logging.getLogger(__name__)


def train(
    config_or_recipe: ConfigSource,
    graph: Any = None,
    *,
    callback: Callback | None = None,
    **keys: Any,
) -> Run:
    """Trains a model. Under fleetrun, call it on every rank.

    Args:
        config_or_recipe: A recipe's name, a YAML file or a mapping of keys.
        graph: Takes the place of the config's dataset. It is whatever `load_graph` takes.
        callback: Rank 0 calls it with each record of metrics.jsonl, as a dict. If it returns
            True, training ends there and the run is finished as usual. If it raises, a
            checkpoint is saved and the error goes on to the caller.
        **keys: Keys that override the config's. One that names a file also takes a pandas, Polars
            or Arrow table, and `init_from` a Run. `model` may be the class of your own GNN, or a
            function of `(in_size, out_size)` that builds it.

    Returns:
        The finished run.

    Example:
        >>> run = pgl_dist.train("deepwalk", dataset="edges.csv", epoch=20, callback=print)
        >>> run.embeddings.shape
    """
    if callback is not None and not callable(callback):
        raise UserError(f"callback is a {type(callback).__name__}. Give a function of a record.")
    if graph is not None:
        if keys.get("dataset") is not None:
            raise UserError("Both graph and dataset were given. Give one of them.")
        keys["dataset"] = graph
    given = config_or_recipe if isinstance(config_or_recipe, Mapping) else {}
    keys, objects = set_aside(as_arrow(keys))
    if given:
        config_or_recipe, others = set_aside(as_arrow(given))
        objects |= {name: value for name, value in others.items() if name not in keys}
    model = keys.get("model", given.get("model"))
    factory = model if callable(model) else None
    if factory:
        keys["model"] = name_of(factory)
    config = build_config(config_or_recipe, keys)
    run = run_job(config, objects, callback, factory)
    if names_user_model(config.model):
        run.own_model = factory or config.model
    return run


@paddle_state_restored()
def run_job(
    config: RunKeys,
    objects: Mapping[str, Any] | None = None,
    callback: Callback | None = None,
    model: Factory | None = None,
) -> Run:
    """`objects` are those of `set_aside`."""
    if config.tensorboard:
        require_tensorboard()
    with keeping_warnings() as warnings, using_threads(config.threads):
        graph, given = None, config
        if objects and config.reads_graph:
            config, graph, objects = with_loaded_graph(config, objects)
        loading = frozenset(k for k, _ in given if given.is_set(k) and not config.is_set(k))
        dataset = objects.get("dataset") if objects and not config.reads_graph else graph
        with (
            join_group(config.device, config.gpu_engine) as group,
            claim_folder(config, group) as folder,
            private_files(config, dataset, folder.home, group),
        ):
            inputs = Inputs(
                folder, graph, model, config.typed_keys, objects=objects or {}, loading_keys=loading
            )
            try:
                _run(config, inputs, group, callback, warnings)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                    raise
                raise JobError(
                    f"There is no room to write {error.filename or folder.path}: {error.strerror}. "
                    "Earlier checkpoints are intact. Free some space, then set resume=true."
                ) from None
    cuda.release_memory()
    return load_run(folder.home)


def _run(
    config: RunKeys,
    inputs: Inputs,
    group: Group,
    callback: Callback | None,
    warnings: Sequence[str],
) -> None:
    folder = inputs.folder
    resuming = config.resume and folder.holds_run
    if resuming and is_finished_earlier(config, folder.path):
        log.info("The run in %s is already finished.", folder.path)
        return
    if resuming:
        group.on_first(lambda: upgrade_in_place(folder.path))
        group.on_first(folder.verify_start)
    stored = folder.stored_keys() if resuming else {}
    threads = config.threads or default_threads()
    config = config.changed(
        **inherited_keys(config, stored),
        device=group.device,
        threads=threads,
        output=str(folder.path),
        resume=resuming,
    )
    require_same_keys(config, group)

    with phase("Preparing the data and the model"):
        if resuming:
            config, inputs = resume_as_begun(config, inputs, group)
        trainer = make_trainer(config, inputs, group)
    with closing(trainer):
        present = fingerprints(trainer)
        require_same_data(group, present)
        if resuming:
            refuse_changed_keys(trainer.config, stored)
            refuse_changed_data(present, folder.marker()["fingerprints"])
        if resuming and folder.finished:
            log.info("The run in %s is already finished.", folder.path)
            return
        log.info(
            "Training %s: %s, %s thread(s) a rank, engine %s.",
            config.model,
            group.describe(),
            threads,
            trainer.engine,
        )
        loop = Loop(trainer, group, folder, warnings)
        step = loop.resume() if resuming else 0
        if step:
            log.info("Resuming at step %d.", step)
        group.on_first(lambda: begin_run(folder, trainer, trainer.config, present))
        group.on_first(lambda: report_run_folder(folder.home))
        if isinstance(trainer.data, Path):  # a host may hold only its own ranks' parts
            from pgl_dist.partition.folder import PartitionFolder

            PartitionFolder.open(trainer.data).keep_as(folder.path / DATA, group)
        group.on_first(folder.record_start)
        # A warm start is saved at once, so that resuming never needs its source.
        loop.run(callback, save_first=bool(getattr(config, "init_from", None)))
