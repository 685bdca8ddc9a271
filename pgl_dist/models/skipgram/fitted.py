"""A finished skip-gram run's score of a link."""

from pathlib import Path

import numpy as np

from pgl_dist.models.skipgram.scorers import skipgram_scorer, smoothed_scorer
from pgl_dist.models.skipgram.tables import CONTEXT_TABLE, NODE_TABLE
from pgl_dist.ranking.relation import Relation
from pgl_dist.ranking.scorers import Reader, Scorer
from pgl_dist.runs.fitted import FittedModel
from pgl_dist.runs.row_readers import row_reader, vector_reader
from pgl_dist.storage.tensor_file import TensorFile
from pgl_dist.tables.store import block_name


class FittedSkipGram(FittedModel):
    def scorer(self, relation: Relation) -> Scorer:
        config = self.run.config
        if config.get("smooth_rounds") and config.propagate:
            return smoothed_scorer(vector_reader(self.run.vector_file), relation.graph)
        nodes, contexts = table_readers(self.run.path / "model", config.num_emb_part)
        return skipgram_scorer(nodes, contexts, relation.graph, config)


def table_readers(model: Path, blocks: int) -> tuple[Reader, Reader]:
    """Of the node table and the context table. A model with one table has it as both."""

    def of_table(table: str) -> Reader:
        files = [TensorFile(model / block_name(table, block)) for block in range(blocks)]
        readers = [row_reader(file.read, file.mapped()) for file in files]
        return lambda rows: np.hstack([read(rows) for read in readers], dtype=np.float32)

    nodes = of_table(NODE_TABLE)
    return nodes, of_table(CONTEXT_TABLE) if any(model.glob(f"{CONTEXT_TABLE}_*")) else nodes
