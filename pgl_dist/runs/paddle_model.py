"""Exports vectors as a Paddle inference model that maps rows to vectors."""

from pathlib import Path

import numpy as np

from pgl_dist.distributed.runtime import import_paddle, static_mode
from pgl_dist.graph.ids import NodeIds


def write_lookup_model(ids: NodeIds, vectors: np.ndarray, folder: Path) -> None:
    paddle = import_paddle()
    static, place = paddle.static, paddle.CPUPlace()
    folder.mkdir()
    with (folder / "nodes.txt").open("wb") as file:
        file.writelines(ids.lines())
    scope = static.Scope()
    with static_mode(), static.scope_guard(scope):
        program = static.Program()
        with static.program_guard(program, static.Program()):
            rows = static.data("rows", [None], "int64")
            table = static.create_parameter(list(vectors.shape), "float32", name="node_embedding")
            found = paddle.gather(table, rows)
        scope.var("node_embedding").get_tensor().set(vectors, place, True)
        executor = static.Executor(place)
        static.save_inference_model(str(folder / "model"), rows, found, executor, program=program)
