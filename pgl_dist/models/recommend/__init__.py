"""Items for each user, by a spectral filter on the user's history."""

from pgl_dist.config.families import Family, TrainerSpec

FAMILY = Family(
    models=("recommend",),
    trainers={
        "recommender": TrainerSpec(
            f"{__name__}.keys:RecommenderConfig", f"{__name__}.trainer:RecommenderTrainer"
        ),
    },
    fitted_name=f"{__name__}.fitted:FittedRecommender",
)
