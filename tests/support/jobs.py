"""A small, repeatable job for each trainer, as (recipe, keys)."""

_GNN = {"dataset": "generated:nodes=300,features=8,classes=3", "hidden_size": 8, "log_every": 1}
JOBS = {
    "skipgram": (
        "deepwalk",
        {"dataset": "generated:nodes=300", "embed_size": 16, "walk_len": 10, "batch_size": 100}
        | {"optimizer": "adagrad", "deterministic": True, "log_every": 1},
    ),
    "sampled": ("sage_sampled", {**_GNN, "batch_size": 64}),
    "unsupervised": ("sage_unsupervised", {**_GNN, "batch_size": 1000}),
    "full_graph": ("sage_full", _GNN),
}
