"""The registry of trainers, and which of them a config asks for."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, NamedTuple, get_args

from pgl_dist.config.gnn import BUILT_IN_MODELS
from pgl_dist.config.keys import check_keys
from pgl_dist.config.run import RunKeys
from pgl_dist.config.skipgram import SkipGramConfig
from pgl_dist.config.synonyms import our_name
from pgl_dist.config.user_models import names_user_model
from pgl_dist.errors import UserError, suggestion


class TrainerSpec(NamedTuple):
    """Both names are MODULE:CLASS, so that a job imports only its own keys and trainer."""

    schema_name: str
    class_name: str

    @property
    def schema(self) -> type[RunKeys]:
        schema: type[RunKeys] = resolve_name(self.schema_name)
        return schema


TRAINERS = {
    "skipgram": TrainerSpec(
        "pgl_dist.config.skipgram:SkipGramConfig", "pgl_dist.embedding.trainer:SkipGramTrainer"
    ),
    "sampled": TrainerSpec(
        "pgl_dist.config.sampled:SampledConfig", "pgl_dist.gnn.sampled.trainer:SampledTrainer"
    ),
    "unsupervised": TrainerSpec(
        "pgl_dist.config.unsupervised:UnsupervisedConfig",
        "pgl_dist.gnn.sampled.trainer:UnsupervisedTrainer",
    ),
    "full_graph": TrainerSpec(
        "pgl_dist.config.full_graph:FullGraphConfig",
        "pgl_dist.gnn.full_graph.trainer:FullGraphTrainer",
    ),
    "recommender": TrainerSpec(
        "pgl_dist.config.recommender:RecommenderConfig",
        "pgl_dist.recommender.trainer:RecommenderTrainer",
    ),
}


def is_text_key(name: str) -> bool:
    """The trainers agree on this, so the first one that has the key answers."""
    schemas = (spec.schema for spec in TRAINERS.values())
    return next((name in s.flagged("text") for s in schemas if name in s.model_fields), False)


def check_config(values: Mapping[str, Any], where: str) -> RunKeys:
    trainer = _trainer_of(values, where)
    schema = TRAINERS[trainer].schema
    for name in (name for name in values if name not in schema.model_fields):
        if owners := [other for other in TRAINERS if name in TRAINERS[other].schema.model_fields]:
            meant = our_name(name, schema.model_fields)
            raise UserError(
                f"{where}: trainer '{trainer}' does not use the key '{name}', which belongs to: "
                f"{', '.join(owners)}. Remove it.{suggestion(meant, [meant]) if meant else ''}"
            )
    return check_keys(schema, {**values, "trainer": trainer}, where)


def _trainer_of(values: Mapping[str, Any], where: str) -> str:
    if values.get("trainer") is not None:
        name, trainers = "trainer", {trainer: trainer for trainer in TRAINERS}
    elif names_user_model(values.get("model")):
        return "sampled"
    else:
        embeddings = get_args(SkipGramConfig.model_fields["model"].annotation)
        name = "model"
        trainers = dict.fromkeys(embeddings, "skipgram") | dict.fromkeys(BUILT_IN_MODELS, "sampled")
        trainers["recommend"] = "recommender"
    value = str(values.get(name, "deepwalk"))
    if value not in trainers:
        raise UserError(
            f"{where}: there is no {name} '{value}'.{suggestion(value, trainers)} "
            f"The choices are: {', '.join(trainers)}."
        )
    return trainers[value]
