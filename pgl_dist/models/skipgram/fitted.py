"""A finished skip-gram run's tables, its score of a link, and its update."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from pgl_dist.graph.run_vectors import recorded_files
from pgl_dist.models.skipgram.scorers import link_scorer
from pgl_dist.models.skipgram.tables import KEPT, KEPT_ROWS, run_tables, table_rows
from pgl_dist.ranking.relation import Relation
from pgl_dist.ranking.scorers import Scorer
from pgl_dist.runs.fitted import FittedModel
from pgl_dist.storage.chunks import Rows

if TYPE_CHECKING:
    from pgl_dist.runs.update_job import Change, UpdateJob


class FittedSkipGram(FittedModel):
    def scorer(self, relation: Relation) -> Scorer:
        return link_scorer(self.run.config, relation.graph, self.run.vector_file, self.tables)

    def tables(self) -> list[Rows]:
        return run_tables(self.run)

    def update(self, job: "UpdateJob") -> "Change":
        from pgl_dist.runs.graph_update import GraphUpdate

        if not self.run.config.propagate:
            from pgl_dist.models.skipgram.local_training import train_locally

            return train_locally(GraphUpdate.of(self.run, job))
        from pgl_dist.models.skipgram.local_smoothing import LocalSmoothing

        with ThreadPoolExecutor(1) as beside:  # much of a large update is waiting for the disk
            checking = beside.submit(self.run.file, "embeddings.npy")
            update = GraphUpdate.of(self.run, job)
            saving = beside.submit(update.begin)
            checking.result()
            local = LocalSmoothing(update)
            saving.result()
        shape = (update.graph.num_nodes, self.run.vector_file.columns)
        job.folder.write_embeddings(shape, local.vectors())
        rows = table_rows(self.run)
        names = [file.removeprefix("model/") for file in recorded_files(self.run.path, "model")]
        kept = {KEPT + name.removeprefix(KEPT): name for name in names if name != KEPT_ROWS}
        update.finish({KEPT_ROWS: update.rows if rows is None else update.rows[rows]}, kept)
        return update.change(float(local.drift), local.detached_nodes)
