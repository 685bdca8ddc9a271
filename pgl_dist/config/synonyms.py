"""What other tools call our keys, so that a message can point to the right one."""

from collections.abc import Collection

_WIDTH = "dim dims dimension dimensions size vector_size embed_dim embedding_dim embedding_size"
_OTHER_NAMES = {
    "embed_size": f"{_WIDTH} representation_size hidden_size",
    "hidden_size": f"{_WIDTH} embed_size hidden hidden_dim hidden_channels n_hidden num_hidden",
    "learning_rate": "lr rate step_size",
    "epoch": "epochs n_epochs num_epochs max_epochs iter num_walks number_walks walks_per_node",
    "win_size": "window window_size context_size",
    "neg_num": "negative negatives num_negs num_negative num_negative_samples",
    "num_layers": "layers n_layers depth",
    "fan_out": "fanout fanouts num_neighbors",
    "threads": "workers num_workers n_jobs num_threads",
    "seed": "random_seed random_state",
    "dataset": "input data edges graph",
    "output": "out output_dir output_path save_dir",
}


def our_name(word: str, keys: Collection[str]) -> str | None:
    """The one of `keys` that means what `word` means elsewhere."""
    word = word.lower().replace("-", "_")
    return next(
        (k for k, names in _OTHER_NAMES.items() if k in keys and word in names.split()), None
    )
