"""The rate of each step. It falls in a line to zero, and sooner once validation stops gaining."""

from dataclasses import astuple, dataclass

import numpy as np

_WINDING_DOWN = 0.1  # as a share of the planned epochs


@dataclass
class Schedule:
    """From `first_rate` at the step `first` to zero at the step `end`."""

    first_rate: float
    first: int
    end: int
    best_mrr: float = 0.0
    stalls: int = 0  # evaluations since the best

    def rate(self, step: int) -> float:
        return self.first_rate * (self.end - step) / (self.end - self.first)

    def note(self, mrr: float, step: int, steps_per_epoch: int, patience: int) -> None:
        """Takes the validation score after `step` steps, which end an epoch.

        A model is better for a few last steps at a low rate, so training does not end at once.
        """
        self.stalls = 0 if mrr > self.best_mrr else self.stalls + 1
        self.best_mrr = max(self.best_mrr, mrr)
        if self.stalls >= patience and not self.first and step < self.end:
            epochs = max(1, round(_WINDING_DOWN * self.end / steps_per_epoch))
            self.first_rate, self.first = self.rate(step), step
            self.end = min(self.end, step + epochs * steps_per_epoch)

    def as_tensor(self) -> np.ndarray:
        return np.array(astuple(self), np.float64)

    @classmethod
    def of_tensor(cls, values: np.ndarray) -> "Schedule":
        first_rate, first, end, best_mrr, stalls = values.tolist()
        return cls(first_rate, int(first), int(end), best_mrr, int(stalls))
