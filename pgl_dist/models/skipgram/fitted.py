"""A finished skip-gram run's tables, and its score of a link."""

from pgl_dist.models.skipgram.scorers import link_scorer
from pgl_dist.models.skipgram.tables import CONTEXT_TABLE, NODE_TABLE, saved_table
from pgl_dist.ranking.relation import Relation
from pgl_dist.ranking.scorers import Scorer
from pgl_dist.runs.fitted import FittedModel
from pgl_dist.storage.chunks import Rows


class FittedSkipGram(FittedModel):
    def scorer(self, relation: Relation) -> Scorer:
        return link_scorer(self.run.config, relation.graph, self.run.vector_file, self.tables)

    def tables(self) -> list[Rows]:
        """The node table, and the context table if the model has one."""
        model = self.run.file("model")
        names = [NODE_TABLE]
        if any(model.glob(f"{CONTEXT_TABLE}_*")):
            names.append(CONTEXT_TABLE)
        blocks = range(self.run.config.num_emb_part)
        return [saved_table(model, name, blocks, len(self.run.ids)) for name in names]
