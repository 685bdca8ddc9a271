"""Earlier releases' GNN keys."""

from pgl_dist.upgrade.step import Step


class GnnStep(Step):
    pass
