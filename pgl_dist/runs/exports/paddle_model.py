"""Exports vectors as a Paddle inference model that maps rows to vectors."""

from pathlib import Path

import numpy as np

from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_runtime import static_mode
from pgl_dist.runs.exports.source import Source
from pgl_dist.storage.tensor_file import tensor_header


def write_paddle(source: Source, folder: Path) -> None:
    folder.mkdir()
    with (folder / "nodes.txt").open("wb") as file:
        file.writelines(source.ids.lines())
    shape = (source.vectors.rows, source.vectors.columns)
    _save_program(shape, folder / "model")
    # A parameter file is its tensors end to end, and this model has only one.
    with (folder / "model.pdiparams").open("wb") as file:
        file.write(tensor_header(np.dtype(np.float32), shape))
        file.writelines(piece.data for _, piece in source.vectors.pieces())
    source.fitted.export_weights(folder)


def _save_program(shape: tuple[int, int], prefix: Path) -> None:
    """Paddle insists on saving values too, so it gets a single row to stand in for the table."""
    paddle = import_paddle()
    static, place = paddle.static, paddle.CPUPlace()
    scope = static.Scope()
    with static_mode(), static.scope_guard(scope):
        program = static.Program()
        with static.program_guard(program, static.Program()):
            rows = static.data("rows", [None], "int64")
            table = static.create_parameter(list(shape), "float32", name="node_embedding")
            found = paddle.gather(table, rows)
        scope.var("node_embedding").get_tensor().set(np.zeros((1, shape[1]), np.float32), place)
        static.save_inference_model(
            str(prefix), rows, found, static.Executor(place), program=program
        )
