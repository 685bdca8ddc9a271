"""Graph neural networks, on sampled neighbourhoods, on the whole graph, or on related tables."""

from pgl_dist.config.families import Family, TrainerSpec

_SAMPLED = TrainerSpec(
    f"{__name__}.keys:SampledConfig", f"{__name__}.sampled.trainer:SampledTrainer"
)
FAMILY = Family(
    models=("gcn", "sage", "gat"),
    trainers={
        "sampled": _SAMPLED,
        "unsupervised": _SAMPLED,  # which then learns from the edges
        "full_graph": TrainerSpec(
            f"{__name__}.keys:FullGraphConfig",
            f"{__name__}.full_graph.trainer:FullGraphTrainer",
        ),
        "relational": TrainerSpec(
            f"{__name__}.relational.keys:RelationalConfig",
            f"{__name__}.relational.trainer:RelationalTrainer",
            implied_by="tables",
        ),
    },
    fitted_name=f"{__name__}.fitted:fitted_model",
    takes_user_models=True,
)
