"""The memory that one rank of a skip-gram job needs. docs/distributed.md derives it."""

from pgl_dist.config.skipgram import SkipGramConfig
from pgl_dist.devices.memory import require_memory
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.distributed.group import Group
from pgl_dist.sampling.tiles import TileLayout

_STRIP_BYTES = 1024  # a node, in the temporaries of propagation


def check_footprint(
    num_nodes: int, layout: TileLayout, config: SkipGramConfig, group: Group
) -> None:
    """Call it before the tables are made."""
    assert config.num_emb_part
    replicated = config.sharding == "replicated"
    blocks = config.num_emb_part if replicated else -(-config.num_emb_part // group.size)
    width = config.embed_size * blocks // config.num_emb_part
    shared = config.shared_embedding or config.order == "first"
    row_bytes = num_nodes * (4 if shared else 6 if config.joins_orders else 8)
    state = {"sgd": 0, "adagrad": blocks, "adam": 2 * width}[config.optimizer]

    walks = min(config.batch_size, num_nodes) // (group.size if replicated else 1)
    contexts = layout.walk_len + layout.negatives
    if config.engine == "program":  # the vectors and their steps, and four arrays of scores
        a_walk = 8 * (layout.walk_len + contexts) * width + 16 * layout.walk_len * contexts
    elif config.deterministic or (group.size > 1 and not replicated):
        a_walk = 4 * layout.walk_len * layout.negatives
    else:
        a_walk = 0
    needs = {
        "the tables": row_bytes * width,
        "the optimizer": row_bytes * state,
        "a batch": walks * a_walk,
    }
    advice = (
        "Lower embed_size or batch_size, set optimizer=sgd or shared_embedding=true, or spread the "
        "columns over more hosts or GPUs with sharding=columns."
    )
    if group.device == "gpu":
        on_gpu = import_paddle().device.cuda.get_device_properties().total_memory
        require_memory(needs, advice, on_gpu)
        del needs["a batch"]  # the host keeps a copy of the rest
    if config.merge_every and group.size > 1:
        touched = min(1, config.merge_every * config.batch_size * contexts / num_nodes)
        needs["the rows as last merged"] = int(touched * row_bytes * (width + state))
    if config.propagate:
        own_columns = config.embed_size // group.size
        needs["propagation"] = num_nodes * (4 * own_columns + _STRIP_BYTES)
    require_memory(needs, advice)
