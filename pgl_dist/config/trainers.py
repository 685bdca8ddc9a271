"""The registry of trainers, and which of them a config asks for."""

from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

from pgl_dist.config.full_graph import FullGraphConfig
from pgl_dist.config.gnn import BUILT_IN_MODELS
from pgl_dist.config.keys import check_keys
from pgl_dist.config.recommender import RecommenderConfig
from pgl_dist.config.run import RunKeys
from pgl_dist.config.sampled import SampledConfig
from pgl_dist.config.skipgram import SkipGramConfig
from pgl_dist.config.synonyms import our_name
from pgl_dist.config.unsupervised import UnsupervisedConfig
from pgl_dist.config.user_models import names_user_model
from pgl_dist.errors import UserError, suggestion


class TrainerSpec(NamedTuple):
    schema: type[RunKeys]
    class_name: str  # MODULE:CLASS, so that a job imports only its own trainer


TRAINERS = {
    "skipgram": TrainerSpec(SkipGramConfig, "pgl_dist.embedding.trainer:SkipGramTrainer"),
    "sampled": TrainerSpec(SampledConfig, "pgl_dist.gnn.sampled.trainer:SampledTrainer"),
    "unsupervised": TrainerSpec(
        UnsupervisedConfig, "pgl_dist.gnn.sampled.trainer:UnsupervisedTrainer"
    ),
    "full_graph": TrainerSpec(FullGraphConfig, "pgl_dist.gnn.full_graph.trainer:FullGraphTrainer"),
    "recommender": TrainerSpec(
        RecommenderConfig, "pgl_dist.recommender.trainer:RecommenderTrainer"
    ),
}
SCHEMAS = {name: spec.schema for name, spec in TRAINERS.items()}


def check_config(values: Mapping[str, Any], where: str) -> RunKeys:
    trainer = _trainer_of(values, where)
    schema = SCHEMAS[trainer]
    for name in values:
        owners = [other for other in SCHEMAS if name in SCHEMAS[other].model_fields]
        if owners and trainer not in owners:
            meant = our_name(name, schema.model_fields)
            raise UserError(
                f"{where}: trainer '{trainer}' does not use the key '{name}', which belongs to: "
                f"{', '.join(owners)}. Remove it.{suggestion(meant, [meant]) if meant else ''}"
            )
    return check_keys(schema, {**values, "trainer": trainer}, where)


def _trainer_of(values: Mapping[str, Any], where: str) -> str:
    if values.get("trainer") is not None:
        name, trainers = "trainer", {trainer: trainer for trainer in SCHEMAS}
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
