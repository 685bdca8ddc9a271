"""The memory that one rank of a skip-gram job needs. docs/distributed.md derives it."""

from pgl_dist.config.skipgram import ResolvedSkipGram
from pgl_dist.devices import cuda
from pgl_dist.devices.memory import require_memory
from pgl_dist.devices.paddle_import import import_paddle
from pgl_dist.embedding.sharding import Sharding
from pgl_dist.sampling.tiles import TileLayout

_STRIP_BYTES = 1024  # a node, in the temporaries of ProNE's propagation
_SMOOTHING_BYTES = 160  # a node, in the spare strip and the scales of smoothing rounds


def check_footprint(
    num_nodes: int, layout: TileLayout, config: ResolvedSkipGram, sharding: Sharding
) -> None:
    """Call it before the tables are made."""
    blocks = sharding.most_blocks(config.num_emb_part)
    width = config.embed_size * blocks // config.num_emb_part
    shared = config.shared_embedding or config.order == "first"
    row_bytes = num_nodes * (4 if shared else 6 if config.joins_orders else 8)
    state = {"sgd": 0, "adagrad": blocks, "adam": 2 * width}[config.optimizer]

    table_bytes = row_bytes * width // (2 if config.table_dtype == "float16" else 1)

    walks = min(config.batch_size, num_nodes) // sharding.copies
    contexts = layout.walk_len + layout.negatives
    if config.engine == "program":  # the vectors and their steps, and four arrays of scores
        a_walk = 8 * (layout.walk_len + contexts) * width + 16 * layout.walk_len * contexts
    elif config.deterministic or sharding.step_group.size > 1:
        a_walk = 4 * layout.walk_len * layout.negatives
    else:
        a_walk = 0
    needs = {
        "the tables": table_bytes,
        "the optimizer": row_bytes * state,
        "a batch": walks * a_walk,
    }
    advice = (
        "Lower embed_size or batch_size, set table_dtype=float16, optimizer=sgd or "
        "shared_embedding=true, or spread the columns over more ranks with sharding=columns."
    )
    merged = sharding.merged_rows(num_nodes, contexts)
    if (config.device, config.engine) == ("gpu", "fused"):
        needs["a batch"] = _cuda_step_bytes(num_nodes, width, layout, config, sharding)
        needs["the index of a batch's rows"] = row_bytes
        needs["the rows as last merged"] = table_bytes + row_bytes * state if merged else 0
        require_memory(needs, advice, cuda.open_device().free_bytes())
        needs, merged = {}, 0
    elif config.device == "gpu":
        on_gpu = import_paddle().device.cuda.get_device_properties().total_memory
        require_memory(needs, advice, on_gpu)
        needs = {}
    needs["the rows as last merged"] = row_bytes * merged // num_nodes * (width + state)
    if config.propagate:
        own_columns = config.embed_size // sharding.group.size
        spare = _SMOOTHING_BYTES if config.smooths else _STRIP_BYTES
        needs["propagation"] = num_nodes * (4 * own_columns + spare)
    require_memory(needs, advice)


def _cuda_step_bytes(
    num_nodes: int, width: int, layout: TileLayout, config: ResolvedSkipGram, sharding: Sharding
) -> int:
    """The buffer of directions, which has a row for each position of each tile."""
    from pgl_dist.embedding.cuda.tile_plan import batches_per_step, positions_of

    tiles = min(num_nodes, batches_per_step(num_nodes, layout, config) * sharding.batch_size)
    return tiles * positions_of(layout) * width * (8 if config.deterministic else 4)
