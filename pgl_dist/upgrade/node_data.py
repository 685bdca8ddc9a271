"""How earlier releases read, split and encoded node data."""

from pgl_dist.upgrade.step import Step


class NodeDataStep(Step):
    pass
