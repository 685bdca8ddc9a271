"""Exports a GNN as a Paddle inference program that computes it on any graph."""

import shutil
import warnings
from pathlib import Path
from typing import Any

from pgl_dist.config.user_models import ModelSource
from pgl_dist.data.nodes.layout import NO_VALUE
from pgl_dist.devices.host import home_with
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.devices.paddle_runtime import paddle_state_restored
from pgl_dist.errors import UserError
from pgl_dist.models.gnn.features.schema import FeatureSchema
from pgl_dist.models.gnn.features.vectors import VECTORS_FILE
from pgl_dist.models.gnn.serving.predict import output_kind
from pgl_dist.runs.predictions import Kind
from pgl_dist.runs.run import Run
from pgl_dist.storage.atomic import write_json

INFERENCE_FORMAT = 3
FORMAT_WITH_SETS = 4  # its program has one more input


@paddle_state_restored()
def write_inference(run: Run, folder: Path, factory: ModelSource | None) -> None:
    from pgl_dist.models.gnn.learner import load_model

    model = load_model(run, "cpu", 1, factory)
    kind, names = output_kind(run, model.config)
    schema = FeatureSchema.of_run(run)
    folder.mkdir()
    _save_program(model, kind, folder / "model")
    schema.write(folder)
    reading = run.graph.spec.get("features", {}) if run.graph else {}
    facts = {
        "format": INFERENCE_FORMAT,
        "output": kind,
        "names": names,
        "hops": model.config.graph_layers,
        "input_width": model.in_size,
        "decimal": reading.get("decimal"),
        "date_order": reading.get("date_order"),
        "blanks": sorted(NO_VALUE),
    }
    if model.config.edge_sets:
        facts |= {"format": FORMAT_WITH_SETS, "edge_sets": model.config.edge_sets}
    write_json(folder / "serving.json", facts)
    shutil.copyfile(Path(__file__).with_name("serve.py"), folder / "serve.py")
    for name in (VECTORS_FILE, "nodes.txt") if schema.vectors else ():
        shutil.copyfile(run.file(name), folder / name)


def _save_program(model: Any, kind: Kind, prefix: Path) -> None:
    from pgl_dist.models.gnn.blocks import TensorBlock

    paddle = import_paddle()
    functional, hops = paddle.nn.functional, model.config.graph_layers
    finish = {"class": functional.softmax, "classes": functional.sigmoid}.get(kind, lambda x: x)

    # Left unconverted, the model is traced as it runs, with no rewriting of anybody's source.
    @paddle.jit.not_to_static
    def compute(x: Any, sources: Any, destinations: Any, weights: Any, in_sets: Any = None) -> Any:
        zeros = paddle.zeros_like(x[:, 0])
        ends = (destinations.unsqueeze(1), sources.unsqueeze(1))
        degrees = [paddle.scatter_nd_add(zeros, end, weights) for end in ends]
        block = TensorBlock(sources, destinations, weights, *degrees)
        block.in_sets = in_sets
        # Paddle refuses a program with an unused input, and a user's model may ignore the weights.
        unused = 0 * (degrees[0] + degrees[1]).unsqueeze(1)
        return finish(model.on_tensors([block] * hops, x)) + unused

    class Served(paddle.nn.Layer):  # type: ignore[name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.model, self.compute = model, compute  # Paddle 2 loses a closure's names

        def forward(self, x: Any, sources: Any, destinations: Any, weights: Any) -> Any:
            return self.compute(x, sources, destinations, weights)

    class ServedBySets(Served):
        def forward(  # type: ignore[override]
            self, x: Any, sources: Any, destinations: Any, weights: Any, in_sets: Any
        ) -> Any:
            return self.compute(x, sources, destinations, weights, in_sets)

    sets = len(model.config.edge_sets or ())
    spec = paddle.static.InputSpec
    inputs = [
        spec([None, model.in_size], "float32", "x"),
        spec([None], "int64", "sources"),
        spec([None], "int64", "destinations"),
        spec([None], "float32", "weights"),
        *([spec([None, sets], "float32", "in_sets")] if sets else []),
    ]
    try:
        with warnings.catch_warnings(), home_with(".cache/paddle"):  # where tracing writes its code
            warnings.simplefilter("ignore")
            layer = ServedBySets() if sets else Served()
            served = paddle.jit.to_static(layer, input_spec=inputs, full_graph=True)
            served.eval()
            paddle.jit.save(served, str(prefix))
    except Exception as error:
        if model.config.built_in or isinstance(error, OSError):
            raise
        raise UserError(
            f"Paddle cannot trace model={model.config.model}. Its forward must use only Paddle's "
            f"operators, with no .numpy() and no branch on a tensor's value. Paddle said: {error}"
        ) from None
