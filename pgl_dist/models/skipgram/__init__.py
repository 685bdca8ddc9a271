"""Node vectors from random walks and skip-gram with negative sampling."""

from pgl_dist.config.families import Family, TrainerSpec

FAMILY = Family(
    models=("deepwalk", "node2vec", "line", "metapath2vec"),
    trainers={
        "skipgram": TrainerSpec(
            f"{__name__}.keys:SkipGramConfig", f"{__name__}.trainer:SkipGramTrainer"
        ),
    },
    fitted_name=f"{__name__}.fitted:FittedSkipGram",
)
