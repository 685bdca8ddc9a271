"""The two entry points. Commands import the library when they run, so that --help is quick."""

import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from pgl_dist._version import __version__
from pgl_dist.cli.messages import Overrides, user_facing
from pgl_dist.devices.process import own_process, run_and_exit

# Each command's module in commands/.
COMMANDS = {
    **dict.fromkeys(("config", "train"), "train"),
    **dict.fromkeys(("info", "partition", "walks"), "graphs"),
    **dict.fromkeys(("complete", "export", "neighbors", "report", "score"), "runs"),
    "doctor": "doctor",
    "evaluate": "evaluate",
    "predict": "predict",
    "recommend": "recommend",
    "update": "update",
    "tables": "tables",
}
_PLAIN: dict[str, Any] = {
    "add_completion": False,
    "context_settings": {"help_option_names": ["-h", "--help"]},
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"pgl-dist {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """Node embeddings and GNNs on PaddlePaddle. Start with: pgl-dist train fast"""


def command_named(name: str) -> Callable[..., None]:
    return getattr(import_module(f"pgl_dist.cli.commands.{COMMANDS[name]}"), name)


def main(arguments: list[str] | None = None) -> None:
    """The `pgl-dist` command. Given `arguments`, it is a guest in its caller's process."""
    if arguments is None:
        own_process()
        run_and_exit(_run_command)
    else:
        _run_command(arguments)


def _run_command(arguments: list[str] | None = None) -> None:
    app = typer.Typer(no_args_is_help=True, callback=_root, **_PLAIN)
    words = sys.argv[1:] if arguments is None else arguments
    # Building a command's parser takes time, so only help and mistakes get all of them.
    for name in COMMANDS.keys() & words[:1] or sorted(COMMANDS):
        app.command(name)(command_named(name))
    with user_facing():
        app(arguments, prog_name="pgl-dist")


def _fleet_command(
    keys: Overrides = None,
    conf: Annotated[
        str | None,
        typer.Option(
            help="A YAML file or a recipe. Default: ./config.yaml, if there is one, "
            "or else deepwalk_distributed."
        ),
    ] = None,
    dataset: Annotated[str | None, typer.Option(help="A name, a file or a folder.")] = None,
    epoch: Annotated[int | None, typer.Option(help="Walks from every node.")] = None,
) -> None:
    """Trains on the ranks that fleetrun started. A flag that is left out changes nothing."""
    from pgl_dist.cli.commands.train import train_here

    flags = {"dataset": dataset, "epoch": epoch}
    words = [f"{name}={value}" for name, value in flags.items() if value is not None]
    default = "config.yaml" if Path("config.yaml").exists() else "deepwalk_distributed"
    train_here(conf or default, [*words, *(keys or [])])


def fleet_main(arguments: list[str] | None = None) -> None:
    """What train_distributed_gpu.py runs. `arguments` are as for `main`."""
    if arguments is None:
        own_process()
    app = typer.Typer(**_PLAIN)
    app.command()(_fleet_command)
    with user_facing():
        app(arguments)
