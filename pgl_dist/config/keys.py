"""How a key is declared, and how a mapping of keys is checked against a schema."""

import os
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pgl_dist.errors import UserError, suggestion


def key(default: Any, help: str, *, path: bool = False, free: bool = False, **limits: Any) -> Any:
    """Declares a key. `limits` are pydantic's: ge, gt, le, lt.

    A `path` key may name a file: it stays text on the command line, and is made absolute in a
    run's config. A `free` key does not define the run, and so may change when it is resumed.
    """
    flags = {"path": path, "free": free}
    return Field(default, description=help, json_schema_extra=dict(flags), **limits)


class Keys(BaseModel):
    """A group of keys. Validators raise ValueError with a whole sentence."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True
    )

    @classmethod
    def flagged(cls, flag: str) -> set[str]:
        """The keys that were declared as "path" or as "free"."""
        extras = {name: field.json_schema_extra for name, field in cls.model_fields.items()}
        return {name for name, extra in extras.items() if isinstance(extra, dict) and extra[flag]}


Schema = TypeVar("Schema", bound=Keys)


def check_keys(schema: type[Schema], values: Mapping[str, Any], where: str) -> Schema:
    """`where` names the source of the values, for messages."""
    for name in values:
        if name not in schema.model_fields:
            hint = suggestion(str(name), schema.model_fields)
            hint = hint or f" The keys are: {', '.join(schema.model_fields)}."
            raise UserError(f"{where}: unknown key '{name}'.{hint}")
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
        return {name: _plain(item) for name, item in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value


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
