"""How a key is declared and checked, and which key a mistaken name was meant for."""

import math
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pgl_dist.errors import UserError, suggestion

# What other tools call our keys, so that a message can point to the right one.
_WIDTH = "dim dims dimension dimensions size vector_size embed_dim embedding_dim embedding_size"
_OTHER_NAMES = {
    "embed_size": f"{_WIDTH} representation_size hidden_size",
    "hidden_size": f"{_WIDTH} embed_size hidden hidden_dim hidden_channels n_hidden num_hidden",
    "learning_rate": "lr rate step_size",
    "epoch": "epochs n_epochs num_epochs max_epochs iter num_walks number_walks walks_per_node",
    "win_size": "window window_size context_size",
    "neg_num": "negative negatives num_negs num_negative num_negative_samples",
    "num_layers": "layers n_layers depth",
    "fan_out": "fanout fanouts num_neighbors",
    "threads": "workers num_workers n_jobs num_threads",
    "seed": "random_seed random_state",
    "dataset": "input data edges graph",
    "output": "out output_dir output_path save_dir",
}


def key(
    default: Any,
    help: str,
    *,
    text: bool = False,
    file: bool = False,
    reads_data: bool = False,
    free: bool = False,
    **limits: Any,
) -> Any:
    """Declares a key. `limits` are pydantic's: ge, gt, le, lt.

    - `text`: on the command line its value is not read as YAML, so a folder may be called 2024.
    - `file`: it may name a file, and is made absolute in a run's config. This implies `text`.
    - `reads_data`: a resumed job may change it, since the data's fingerprint is compared instead.
    - `free`: it does not define the run, so a resumed job may change it.
    """
    flags = {"text": text or file, "file": file, "reads_data": reads_data, "free": free}
    return Field(default, description=help, json_schema_extra=dict(flags), **limits)


def typed_without_brackets(names: object) -> object:
    """The list that `a,b` stands for on a command line. Any other value stays as it is."""
    if isinstance(names, str) and "," in names:
        return re.split(r" *, *", names)
    return names


Schema = TypeVar("Schema", bound="Keys")


class Keys(BaseModel):
    """A group of keys. Validators raise ValueError with a whole sentence."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True
    )

    @classmethod
    def flagged(cls, flag: str) -> set[str]:
        """The keys that were declared with that flag of `key`, here or in a base class."""
        return {
            name
            for schema in cls.__mro__
            if issubclass(schema, Keys)
            for name, field in schema.model_fields.items()
            if isinstance(field.json_schema_extra, dict) and field.json_schema_extra[flag]
        }

    def input_paths(self) -> Iterator[Path]:
        """Every value that may name a file to read."""
        for name in self.flagged("file") - {"output"}:
            value = getattr(self, name)
            for text in value.values() if isinstance(value, dict) else [value]:
                if isinstance(text, str):
                    yield Path(text).expanduser()

    def is_set(self, name: str) -> bool:
        """Whether a key has another value than its default."""
        return bool(getattr(self, name) != type(self).model_fields[name].default)

    def refuse_unused(self, names: Iterable[str], user: str) -> None:
        """For a validator: those keys must keep their defaults. `user` is as `model=line`."""
        for name in names:
            if self.is_set(name):
                raise ValueError(f"{user} does not use the key '{name}'. Remove it.")

    def changed(self: Schema, **values: Any) -> Schema:
        """A copy with other values, which are checked as a user's are."""
        return self.resolved(type(self), **values)

    def resolved(self, schema: type[Schema], **values: Any) -> Schema:
        """A checked copy as `schema`: a subclass that restates keys without None as a value."""
        return check_keys(schema, {**self.model_dump(), **values}, "config")


def check_keys(schema: type[Schema], values: Mapping[str, Any], where: str) -> Schema:
    """`where` names the source of the values, for messages."""
    for name in values:
        if name not in schema.model_fields:
            meant = our_name(str(name), schema.model_fields) or str(name)
            hint = suggestion(meant, schema.model_fields)
            hint = hint or f" The keys are: {', '.join(schema.model_fields)}."
            raise UserError(f"{where}: unknown key '{name}'.{hint}")
        if name != "seed" and _is_absurd(_plain(values[name])):
            raise UserError(f"{where}: {name}={values[name]!r:.200} is too large. Lower it.")
    try:
        return schema(**{name: _plain(value) for name, value in values.items()})
    except ValidationError as error:
        raise UserError(f"{where}: {_explain(schema, values, error)}") from None


def _plain(value: Any) -> Any:
    """Paths, tuples and NumPy numbers as the YAML values that they stand for."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {name: _plain(value[name]) for name in value}  # an EasyDict may have a key `items`
    return value.tolist() if hasattr(value, "tolist") else value


def _is_absurd(value: Any) -> bool:
    """Whether a number would overflow the kernels, which count in int64 and compute in float32."""
    if isinstance(value, list):
        return any(map(_is_absurd, value))
    if isinstance(value, float):
        return 1e30 < abs(value) < math.inf
    return isinstance(value, int) and abs(value) > 2**62


def _explain(schema: type[Keys], values: Mapping[str, Any], error: ValidationError) -> str:
    problems = error.errors()
    if not problems[0]["loc"]:
        return problems[0]["msg"].removeprefix("Value error, ")
    name = str(problems[0]["loc"][0])
    # A key of several types fails once for each of them.
    reasons = dict.fromkeys(
        problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        for problem in problems
        if problem["loc"][:1] == (name,)
    )
    help = schema.model_fields[name].description
    given = f"{name}={values.get(name)!r:.200}"
    return f"{given} is not allowed: {', or '.join(reasons)}. ({name}: {help})"


def our_name(word: str, keys: Collection[str]) -> str | None:
    """The one of `keys` that means what `word` means elsewhere."""
    word = word.lower().replace("-", "_")
    return next(
        (k for k, names in _OTHER_NAMES.items() if k in keys and word in names.split()), None
    )
