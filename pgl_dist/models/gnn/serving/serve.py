"""Serves the GNN that was exported to this folder. It needs only Paddle and NumPy.

model = Model("folder")
scores = model.predict(sources=[0, 1], targets=[1, 2], features={"age": [31, None, 58]})
print(model.names, scores)
"""

import contextlib
import itertools
import json
import re
from collections import Counter
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np

_BLANKS = {"", "nan", "nat", "null", "none", "na", "n/a", "#n/a", "<na>", "\\n", "?", "-", "."}
_DAYS = ("%Y %m %d", "%Y %m", "%d %b %Y", "%d %b %y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_NUMBERED_DAYS: dict[str | None, tuple[str, ...]] = {
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}
_CLOCKS = ("", "%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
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


def _amount(cell: Any, unit: str, decimal: str) -> float:
    """A number, or text such as -$3,120.00, (5.00), 70 kg or 12%."""
    number = _gist(cell)
    may_be_grouped = decimal == "," and isinstance(cell, str) and "." in cell
    if isinstance(number, float) and unit != "%" and not may_be_grouped:
        return number
    text = re.sub(r"[\s'\u2019]", "", str(cell)).replace("\u2212", "-")
    if text.startswith("(") and text.endswith(")"):  # an accountant's loss
        text = f"-{text[1:-1]}"
    if len(unit) > 3:  # 1 year, 2 years
        text = text.lower().removesuffix("s")
    digits = text.replace(unit.replace(" ", ""), "")
    if digits == "-":  # 0, in Excel's accounting format
        return 0.0
    group = "," if decimal == "." else "."
    is_grouped = re.fullmatch(
        rf"[-+]?\d+([{group}]\d\d)*([{group}]\d{{3}})+([{decimal}]\d*)?", digits
    )
    value = float((digits.replace(group, "") if is_grouped else digits).replace(decimal, "."))
    if (group in digits and not is_grouped) or (unit == "%" and digits == text and value):
        raise ValueError(f"{cell!r} is not written as in training")
    return value / 100 if unit == "%" else value


def _days(cell: Any, order: str | None) -> float:
    """Since 1970 in UTC. `order` is that of day, month and year in the training data."""
    text = str(cell).strip()
    if re.match(r"\d{4}-\d\d-\d\d", text):
        moment = datetime.fromisoformat(re.sub(r"\.\d+", "", re.sub(" ?(Z|UTC)$", "+00:00", text)))
    else:
        moment = _written_date(" ".join(re.split(r"[-/.,\s]+", text)), order)
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp() / 86_400


def _written_date(text: str, order: str | None) -> datetime:
    days = [*_DAYS, *_NUMBERED_DAYS.get(order, ())]
    for day, clock in itertools.product(days, _CLOCKS):
        with contextlib.suppress(ValueError):
            moment = datetime.strptime(f"{text} ", f"{day} {clock} ")
            is_late = "%y" in day and moment.year >= 2040  # 40 is 1940, as in training
            return moment.replace(year=moment.year - 100) if is_late else moment
    raise ValueError(f"{text!r} is not a date such as 2024-03-01")


def _numbers(cells: Any, name: str, unit: str, facts: dict[str, Any]) -> np.ndarray:
    if not unit and getattr(cells, "dtype", None) in (np.float32, np.float64, np.int64):
        return np.asarray(cells, np.float32)
    cells = list(cells)
    filled = np.array([str(cell).strip().lower() not in facts["blanks"] for cell in cells], bool)
    values = np.full(len(cells), np.nan, np.float32)
    cells = list(itertools.compress(cells, filled))
    try:
        if unit == "date":
            values[filled] = [_days(cell, facts["date_order"]) for cell in cells]
        else:
            decimal = _decimal_mark(cells, unit, facts["decimal"])
            values[filled] = [_amount(cell, unit, decimal) for cell in cells]
    except ValueError as error:
        raise ValueError(
            f"{name}: {error}. Write it as in training, and None for a blank"
        ) from None
    return values


def _decimal_mark(cells: list[Any], unit: str, stated: str | None) -> str:
    if stated:
        return "," if stated == "comma" else "."
    texts = " ".join(cell for cell in cells if isinstance(cell, str))
    if re.search(r",(\d\d?|\d{4,})(?![\d,])", texts):
        return ","
    if "," in texts and "." not in texts and unit != "$":
        raise ValueError("a comma may be a decimal mark or a thousands mark")
    return "."


def _vector(cell: Any) -> list[Any]:
    if np.ndim(cell):
        return list(cell)
    return [] if _gist(cell) == "" else re.findall(r"[^][,\s]+", str(cell))


def _with_vectors_spread(columns: Any, names: list[str]) -> dict[str, Any]:
    """A column of lists, or of text such as [0.1, 0.2], gives name[0], name[1] and so on."""
    found = {str(name): columns[name] for name in columns}
    lengths = Counter(name.rpartition("[")[0] for name in names if name not in found)
    for name in lengths.keys() & found.keys():
        rows = [_vector(cell) or [np.nan] * lengths[name] for cell in found[name]]
        found |= {f"{name}[{k}]": cells for k, cells in enumerate(np.array(rows, np.float32).T)}
    return found


def _arcs(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray, directed: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A repeated edge adds its weights up. One that is given both ways takes the larger sum."""
    arcs, places = np.unique(sources << 32 | targets, return_inverse=True)
    weights = np.bincount(places, weights, len(arcs))
    if not directed:
        back = (arcs & 0xFFFFFFFF) << 32 | arcs >> 32
        arcs, places = np.unique(np.append(arcs, back), return_inverse=True)
        either_way, weights = np.tile(weights, 2), np.zeros(len(arcs))
        np.maximum.at(weights, places, either_way)
    return arcs >> 32, arcs & 0xFFFFFFFF, weights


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

    def predict(
        self,
        sources: Any,
        targets: Any,
        features: Any,
        weights: Any = None,
        relations: Any = None,
        types: Any = None,
    ) -> np.ndarray:
        """float32 [nodes, outputs]: probabilities, numeric targets or embeddings.

        Nodes are the rows of `features`, numbered from 0. Repeated edges merge. `features` is an
        array of the numeric columns, or a dict or DataFrame of columns by name, with None for a
        blank. With a table for each type it is {type: (rows, columns)}. For a model that was
        trained without features it is each node's row of input_vectors.npy.

        A model with weights for each edge set needs what those are named by: each edge's
        `relations`, and each node's `types` unless `features` gives them.
        """
        x = self._encode(features)
        sources, targets = np.asarray(sources, np.int64), np.asarray(targets, np.int64)
        if weights is None and self.schema["weighted"]:
            raise ValueError("the model was trained on a weighted graph, so give weights")
        weighted = weights is not None and self.schema["weighted"] is not False
        weights = np.asarray(weights) if weighted else np.ones(len(sources))
        ends = np.concatenate([sources, targets])
        in_range = ((ends >= 0) & (ends < len(x))).all()
        if not (in_range and len(sources) == len(targets) == len(weights)):
            raise ValueError(f"each edge needs a weight, and two ends from 0 to {len(x) - 1}")
        listed = sources, targets
        sources, targets, weights = _arcs(sources, targets, weights, self.schema["directed"])
        weights = weights if weighted else np.ones(len(sources))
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
        if "edge_sets" in self.facts:
            if types is None and isinstance(features, dict) and self._has_typed_tables:
                types = np.empty(len(x), object)
                for name, (rows, _) in features.items():
                    types[rows] = name
            inputs["in_sets"] = self._in_sets(sources << 32 | targets, *listed, relations, types)
        for name, values in inputs.items():
            self._predictor.get_input_handle(name).copy_from_cpu(values)
        self._predictor.run()
        output = self._predictor.get_output_handle(self._predictor.get_output_names()[0])
        scores = np.asarray(output.copy_to_cpu())[:-1]
        if not np.isfinite(scores).all():
            raise ValueError("a feature or a weight is far beyond those of training")
        return scores

    @property
    def _has_typed_tables(self) -> bool:
        return any(table["node_type"] for table in self.schema["tables"])

    def _in_sets(
        self, arcs: np.ndarray, sources: np.ndarray, targets: np.ndarray, relations: Any, types: Any
    ) -> np.ndarray:
        """float32 [arcs + 1, edge sets], from the edges as they were listed. `arcs` ascend."""
        known = self.facts["edge_sets"]
        marks = np.zeros((len(arcs) + 1, len(known)), np.float32)
        for starts, ends in [(sources, targets), (targets, sources)][: 2 - self.schema["directed"]]:
            words = [] if relations is None else [relations]
            if types is not None:
                words = [np.asarray(types)[starts], *words, np.asarray(types)[ends]]
            names = np.array(["-".join(map(str, each)) for each in zip(*words, strict=True)], str)
            for number, name in enumerate(known if words else ()):
                chosen = names == name
                marks[np.searchsorted(arcs, starts[chosen] << 32 | ends[chosen]), number] = 1
        if len(arcs) and not marks.any():
            raise ValueError(f"give relations and types that name edge sets: {', '.join(known)}")
        return marks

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
            names = table["names"] or []
            columns = _with_vectors_spread(columns, names)
            wanted = [*names, *table["categories"]]
            if missing := [name for name in wanted if name not in columns]:
                raise ValueError(f"the features have no column called {', '.join(missing)}")
            count = len(columns[next(iter(columns))])
            units = table["units"]
            numbers = [_numbers(columns[n], n, units.get(n, ""), self.facts) for n in names]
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
