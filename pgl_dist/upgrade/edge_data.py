"""How earlier releases read edges."""

from pgl_dist.upgrade.step import Step


class EdgeDataStep(Step):
    pass
