"""The registry of model families, and which of their trainers a config asks for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

from pgl_dist.config.keys import check_keys, our_name
from pgl_dist.config.run import RunKeys
from pgl_dist.config.user_models import names_user_model
from pgl_dist.errors import UserError, suggestion

# Each is a package whose __init__.py defines FAMILY. The first has the default model.
FAMILIES = [
    "pgl_dist.models.skipgram",
    "pgl_dist.models.gnn",
    "pgl_dist.models.recommend",
    "pgl_dist.models.knowledge",
]


@dataclass(frozen=True)
class TrainerSpec:
    """Both names are MODULE:CLASS, so that a job imports only its own keys and trainer."""

    schema_name: str  # a RunKeys
    class_name: str  # a Trainer
    implied_by: str | None = None  # a key that no other trainer has, and that this one needs

    @property
    def schema(self) -> type[RunKeys]:
        schema: type[RunKeys] = resolve_name(self.schema_name)
        return schema


@dataclass(frozen=True)
class Family:
    """Models that share their keys, their trainers and a way to answer from a finished run."""

    models: tuple[str, ...]  # the values of the key `model`
    trainers: Mapping[str, TrainerSpec]  # by the key `trainer`; the first is the default
    fitted_name: str  # MODULE:CLASS of a FittedModel
    takes_user_models: bool = False  # whether `model` may be MODULE:CLASS


@cache
def _family(package: str) -> Family:
    family: Family = import_module(package).FAMILY
    return family


def families() -> list[Family]:
    return [_family(package) for package in FAMILIES]


def trainers() -> dict[str, TrainerSpec]:
    return {name: spec for family in families() for name, spec in family.trainers.items()}


def family_of(trainer: str) -> Family:
    for family in families():
        if trainer in family.trainers:
            return family
    raise UserError(f"This release has no trainer '{trainer}'. Upgrade pgl-dist.")


def is_text_key(name: str) -> bool:
    """The trainers agree on this, so the first one that has the key answers."""
    for spec in trainers().values():
        if name in spec.schema.model_fields:
            return name in spec.schema.flagged("text")
    return False


def check_config(values: Mapping[str, Any], where: str) -> RunKeys:
    trainer = _trainer_of(values, where)
    schema = trainers()[trainer].schema
    for name in values:
        if name in schema.model_fields:
            continue
        owners = [other for other, spec in trainers().items() if name in spec.schema.model_fields]
        if owners:
            meant = our_name(name, schema.model_fields)
            raise UserError(
                f"{where}: trainer '{trainer}' does not use the key '{name}', which belongs to: "
                f"{', '.join(owners)}. Remove it.{suggestion(meant, [meant]) if meant else ''}"
            )
    return check_keys(schema, {**values, "trainer": trainer}, where)


def _trainer_of(values: Mapping[str, Any], where: str) -> str:
    if values.get("trainer") is not None:
        return _chosen("trainer", values["trainer"], {name: name for name in trainers()}, where)
    for name, spec in trainers().items():
        if values.get(spec.implied_by or "") and values.get("model", name) == name:
            return name
    by_model = {}
    for family in families():
        default_trainer = next(iter(family.trainers))
        if family.takes_user_models and names_user_model(values.get("model")):
            return default_trainer
        by_model.update(dict.fromkeys(family.models, default_trainer))
    return _chosen("model", values.get("model", next(iter(by_model))), by_model, where)


def _chosen(key: str, value: object, choices: Mapping[str, str], where: str) -> str:
    name = str(value)
    if name not in choices:
        raise UserError(
            f"{where}: there is no {key} '{name}'.{suggestion(name, choices)} "
            f"The choices are: {', '.join(choices)}."
        )
    return choices[name]
