"""Chooses and builds the engine of a job."""

from pgl_dist.config.skipgram import SkipGramConfig
from pgl_dist.distributed.group import Group
from pgl_dist.embedding.engine import Engine
from pgl_dist.embedding.fused import FusedEngine
from pgl_dist.embedding.replicated import ReplicatedEngine
from pgl_dist.embedding.rule import UpdateRule
from pgl_dist.embedding.tables import Tables
from pgl_dist.sampling.tiles import TileLayout


def make_engine(
    tables: Tables, layout: TileLayout, rule: UpdateRule, config: SkipGramConfig, group: Group
) -> Engine:
    """Call it once the tables hold their starting values."""
    if config.sharding == "replicated" and group.size > 1:
        alone = config.changed(batch_size=-(-config.batch_size // group.size))
        inner = make_engine(tables, layout, rule, alone, Group(group.device))
        return ReplicatedEngine(inner, tables, layout, config.batch_size, group)
    if config.engine == "fused":
        return FusedEngine(tables, layout, rule, config, group)
    from pgl_dist.embedding.program_engine import ProgramEngine

    return ProgramEngine(tables, layout, rule, config, group)
