"""Knowledge graphs: vectors of entities and relations, and path rules, that complete triples."""

from pgl_dist.config.families import Family, TrainerSpec

FAMILY = Family(
    models=("complex", "distmult", "transe", "rotate"),
    trainers={
        "knowledge": TrainerSpec(
            f"{__name__}.keys:KnowledgeConfig", f"{__name__}.trainer:KnowledgeTrainer"
        ),
    },
    fitted_name=f"{__name__}.fitted:FittedKnowledge",
)
