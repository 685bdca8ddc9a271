"""The commands that print a recipe, and that train one."""

import logging
from typing import TYPE_CHECKING, Annotated

import typer

from pgl_dist.cli.messages import explained_stop, fail, parsed_keys
from pgl_dist.config.recipes import find_config, recipes, summary
from pgl_dist.errors import UserError

if TYPE_CHECKING:
    from pgl_dist.config.run import RunKeys

log = logging.getLogger(__name__)


def config(
    recipe: Annotated[str | None, typer.Argument(help="The recipe to print.")] = None,
) -> None:
    """List the recipes, or print one to edit."""
    if recipe is not None:
        from pgl_dist.config.yaml_text import read_config_text

        print(read_config_text(find_config(recipe)), end="")
        return
    width = max(map(len, recipes()))
    for name, path in recipes().items():
        print(f"{name:{width}}  {summary(path)}")


def train(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RECIPE | FILE.yaml] [key=value]...",
            help="What to train (default: fast), and keys to set.",
        ),
    ] = None,
    ranks: Annotated[int, typer.Option(min=1, help="How many ranks to start on this host.")] = 1,
    restarts: Annotated[
        int, typer.Option(min=0, help="How often to resume from the checkpoint if a rank is lost.")
    ] = 0,
) -> None:
    """Train a recipe or a YAML config, as in: pgl-dist train fast dataset=edges.csv"""
    words = list(words or [])
    source = words.pop(0) if words and "=" not in words[0] else None
    if ranks == 1 and not restarts:
        train_here(source, words)
    else:
        _train_on_ranks(source, words, ranks, restarts)


def _config(source: str | None, words: list[str]) -> "RunKeys":
    from pgl_dist.job_config import build_config

    keys = parsed_keys(words)
    if source is None and {"model", "trainer"} & set(keys):
        return build_config({}, keys)
    return build_config(source or "fast", keys)


def train_here(source: str | None, words: list[str]) -> None:
    """Trains in this process, which may be one of fleetrun's ranks."""
    from pgl_dist.devices.host import placement
    from pgl_dist.distributed.lifeline import end_with_launcher
    from pgl_dist.job import run_job
    from pgl_dist.runs.scores import score_lines

    end_with_launcher()
    with explained_stop():
        run = run_job(_config(source, words))
    if placement().rank == 0:
        for line in score_lines(run.path, run.metrics):
            print(line)
        print(f"Vectors: {run.path / 'embeddings.npy'}, a row for each line of nodes.txt")


def _train_on_ranks(source: str | None, words: list[str], ranks: int, restarts: int) -> None:
    from pgl_dist.devices.choose import choose_device_for_ranks
    from pgl_dist.devices.host import placement
    from pgl_dist.distributed.launch import launch

    if placement().size > 1:
        raise UserError("fleetrun has started this job's ranks. Drop --ranks and --restarts.")
    config = _config(source, words)
    device: str = config.device
    if ranks > 1:  # settled once, so that the ranks cannot disagree
        device = choose_device_for_ranks(device, config.gpu_engine, ranks)
        words = _with_keys(words, device=device)
    while failure := launch(["train", *filter(None, [source]), *words], ranks, device):
        # A user's mistake (2) would only happen again, and a signal (above 128) means stop.
        if failure.code != 1 or not restarts:
            fail(failure.code, failure.message)
        restarts -= 1
        log.warning("%s Restarting, with %d restart(s) left.", failure.message, restarts)
        if failure.run_folder:
            words = _with_keys(words, output=failure.run_folder, resume="true", overwrite="false")


def _with_keys(words: list[str], **keys: str) -> list[str]:
    kept = [word for word in words if word.partition("=")[0] not in keys]
    return [*kept, *(f"{name}={value}" for name, value in keys.items())]
