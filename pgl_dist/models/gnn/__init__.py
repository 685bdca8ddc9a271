"""Graph neural networks, on sampled neighbourhoods or on the whole graph."""

from pgl_dist.config.families import Family, TrainerSpec

FAMILY = Family(
    models=("gcn", "sage", "gat"),
    trainers={
        "sampled": TrainerSpec(
            f"{__name__}.keys.sampled:SampledConfig", f"{__name__}.sampled.trainer:SampledTrainer"
        ),
        "unsupervised": TrainerSpec(
            f"{__name__}.keys.unsupervised:UnsupervisedConfig",
            f"{__name__}.sampled.trainer:UnsupervisedTrainer",
        ),
        "full_graph": TrainerSpec(
            f"{__name__}.keys.full_graph:FullGraphConfig",
            f"{__name__}.full_graph.trainer:FullGraphTrainer",
        ),
    },
    fitted_name=f"{__name__}.fitted:FittedGnn",
    takes_user_models=True,
)
