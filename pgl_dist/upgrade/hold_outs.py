"""How earlier releases held edges out, and stored them."""

from pgl_dist.upgrade.step import Step


class HoldOutsStep(Step):
    pass
