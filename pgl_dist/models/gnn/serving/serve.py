"""Serves the GNN that was exported to this folder. It needs only Paddle and NumPy.

model = Model("folder")
scores = model.predict(sources=[0, 1], targets=[1, 2], features={"age": [31, None, 58]})
print(model.names, scores)
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

_BLANKS = {"", "nan", "nat", "null", "none", "na", "n/a", "#n/a", "<na>", "\\n", "?", "-", "."}
_LARGEST = 1e30  # programs write 3.4e38 for "no data"


def _gist(value: Any) -> str | float:
    """What is left of a category after pandas or a spreadsheet has rewritten it: 007 is 7.0."""
    plain = str(value).strip().casefold()
    try:
        return "" if plain in _BLANKS else float({"true": "1", "false": "0"}.get(plain, plain))
    except ValueError:
        return plain


def _marks(values: Any, categories: list[str | None]) -> np.ndarray:
    exact = {category: place for place, category in enumerate(categories)}
    alike = {_gist(category): place for place, category in enumerate(categories)}
    places = [exact.get(value, alike.get(_gist(value), -1)) for value in values]
    return np.asarray(np.array(places)[:, None] == np.arange(len(categories)))


def _numbers(values: Any, name: str, unit: str | None) -> np.ndarray:
    try:
        if unit != "date":
            return np.array(values, np.float32)
        cells = np.array(["NaT" if _gist(cell) == "" else str(cell) for cell in values])
        if not all(cell == "NaT" or cell[4:5] == "-" for cell in cells):
            raise ValueError("a date is not in ISO form")
        since = cells.astype("datetime64[s]") - np.datetime64("1970-01-01")
        return np.array(since / np.timedelta64(1, "D"), np.float32)
    except (TypeError, ValueError) as error:
        form = "dates such as 2024-03-01" if unit == "date" else "plain numbers"
        raise ValueError(f"give {form} in {name}, and None for a blank: {error}") from None


class Model:
    def __init__(self, folder: Any = Path(__file__).parent, gpu: int | None = None) -> None:
        from paddle import inference

        folder = Path(folder)
        self.schema = json.loads((folder / "schema.json").read_text(encoding="utf-8"))
        self.facts = json.loads((folder / "serving.json").read_text(encoding="utf-8"))
        self.names = self.facts["names"]  # of the classes or the targets
        programs = (folder / "model.json", folder / "model.pdmodel")  # of Paddle 3, and of 2
        program = next(path for path in programs if path.exists())
        config = inference.Config(str(program), str(folder / "model.pdiparams"))
        config.disable_glog_info()
        config.switch_ir_optim(False)
        if gpu is None:
            config.disable_mkldnn()
        else:
            config.enable_use_gpu(256, gpu)
        self._predictor = inference.create_predictor(config)

    def predict(self, sources: Any, targets: Any, features: Any, weights: Any = None) -> np.ndarray:
        """float32 [nodes, outputs]: probabilities, numeric targets or embeddings.

        Nodes are the rows of `features`, numbered from 0. Give each edge once. `features` is an
        array of the numeric columns, or a dict or DataFrame of columns by name, with None for a
        blank. With a table for each type it is {type: (rows, columns)}. For a model that was
        trained without features it is each node's row of input_vectors.npy.
        """
        x = self._encode(features)
        sources, targets = np.asarray(sources, np.int64), np.asarray(targets, np.int64)
        if weights is None and self.schema["weighted"]:
            raise ValueError("the model was trained on a weighted graph, so give weights")
        if weights is None or self.schema["weighted"] is False:
            weights = np.ones(len(sources))
        weights = np.asarray(weights)
        ends = np.concatenate([sources, targets])
        if (
            not len(sources) == len(targets) == len(weights)
            or ((ends < 0) | (ends >= len(x))).any()
        ):
            raise ValueError(f"each edge needs a weight, and two ends from 0 to {len(x) - 1}")
        if not self.schema["directed"]:  # an edge is two arcs, and a loop is one
            back = sources != targets
            sources, targets = np.append(sources, targets[back]), np.append(targets, sources[back])
            weights = np.append(weights, weights[back])
        degrees = [
            (np.log1p(np.bincount(end, minlength=len(x)))[:, None] - shift) / scale
            for end, (shift, scale) in zip((targets, sources), self.schema["degrees"], strict=False)
        ]
        x = np.hstack([*degrees, x] if self.schema["vectors"] else [x, *degrees])
        if x.shape[1] != self.facts["input_width"]:
            raise ValueError("the features do not have the columns that schema.json lists")
        # Paddle's graph operators need an arc, so a spare node with a loop follows the others.
        inputs = {
            "x": np.vstack([x, np.zeros_like(x[:1])]).astype(np.float32),
            "sources": np.append(sources, len(x)),
            "destinations": np.append(targets, len(x)),
            "weights": np.append(weights, 1).astype(np.float32),
        }
        for name, values in inputs.items():
            self._predictor.get_input_handle(name).copy_from_cpu(values)
        self._predictor.run()
        output = self._predictor.get_output_handle(self._predictor.get_output_names()[0])
        scores = np.asarray(output.copy_to_cpu())[:-1]
        if not np.isfinite(scores).all():
            raise ValueError("a feature or a weight is far beyond those of training")
        return scores

    def _encode(self, features: Any) -> np.ndarray:
        if not (tables := self.schema["tables"]):
            return np.asarray(features, np.float32)
        if tables[0]["node_type"] is None:
            return self._encode_table(tables[0], features)
        count, pieces = sum(len(rows) for rows, _ in features.values()), []
        for table in tables:
            rows, columns = features.get(table["node_type"], ([], None))
            marks = len(table["flags"]) + sum(map(len, table["categories"].values()))
            pieces.append(np.zeros((count, table["width"] + marks + 1)))
            pieces[-1][rows, -1] = 1
            if columns is not None:
                pieces[-1][rows, :-1] = self._encode_table(table, columns)
        return np.hstack(pieces)

    def _encode_table(self, table: dict[str, Any], columns: Any) -> np.ndarray:
        if hasattr(columns, "keys") and (table["names"] is not None or not table["width"]):
            wanted = [*(table["names"] or ()), *table["categories"]]
            if missing := [name for name in wanted if name not in columns]:
                raise ValueError(f"the features have no column called {', '.join(missing)}")
            count = len(columns[next(iter(columns))])
            units = table["units"]
            numbers = [_numbers(columns[n], n, units.get(n)) for n in table["names"] or ()]
            x = np.column_stack([np.empty((count, 0)), *numbers])
        elif table["categories"]:
            raise ValueError(f"give a dict of columns, with {', '.join(table['categories'])}")
        else:
            x = np.array(columns, np.float32).astype(np.float64)
            if x.shape[1] == table["width"] + len(table["left_out"]):
                x = np.delete(x, table["left_out"], axis=1)
        if (np.abs(x) >= _LARGEST).any():
            raise ValueError("a feature is infinite or near 3.4e38. Give None for a blank")
        if table["normalize"]:
            sums = np.nansum(np.abs(x), axis=1, keepdims=True)
            x = x / np.where(sums > 0, sums, 1)
        blank = np.isnan(x)
        x = np.where(blank, table["fills"] or 0, x)
        x = (x - (table["shifts"] or 0)) / (table["scales"] or 1)
        for column, knots, scores in table["curves"]:
            x[:, column] = np.interp(x[:, column], knots, scores)
        pieces = [x, blank[:, table["flags"]]]
        for name, categories in table["categories"].items():
            pieces.append(_marks(columns[name], categories))
        return np.hstack(pieces)
