"""Earlier releases' skip-gram keys."""

from pgl_dist.upgrade.step import Step


class SkipGramStep(Step):
    pass
