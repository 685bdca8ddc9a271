"""The step in plain NumPy, one score at a time."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from pgl_dist.models.skipgram.rule import BETA1, BETA2, EPSILON, FREE_MASS, STEP_CAP
from pgl_dist.models.skipgram.tables import context_table, node_table


def reference_step(tables, layout, tiles, optimizer, rate):
    """Updates `tables` in place, and returns the loss."""
    node, context = node_table(tables), context_table(tables)
    directions, masses, loss = defaultdict(float), defaultdict(float), 0.0
    for nodes, shape in zip(tiles.nodes, tiles.shapes, strict=True):
        weights = layout.weights(shape)
        for i, j in zip(*np.nonzero(weights), strict=True):
            u, v = node.values[nodes[i]].astype(float), context.values[nodes[j]].astype(float)
            sign = 1 if j < layout.walk_len else -1
            loss += weights[i, j] * np.logaddexp(0, -sign * u @ v)
            pull = weights[i, j] * sign / (1 + np.exp(sign * u @ v))
            for key, other in (((node.name, nodes[i]), v), ((context.name, nodes[j]), u)):
                directions[key] = directions[key] + pull * other
                masses[key] += weights[i, j]

    for (name, row), direction in directions.items():
        table = node if name == node.name else context
        before = table.values[row].copy()
        if optimizer == "sgd":
            cap = max(STEP_CAP, rate * FREE_MASS)
            table.values[row] += min(rate, cap / masses[name, row]) * direction
        elif optimizer == "adagrad":
            squares = table.states["adagrad"][row]
            for block, (begin, end) in enumerate(pairwise(tables.bounds)):
                part = direction[begin:end]
                squares[block] += np.mean(part**2)
                table.values[row, begin:end] += rate * part / (np.sqrt(squares[block]) + EPSILON)
        else:
            mean, square = table.states["adam_mean"][row], table.states["adam_square"][row]
            mean[:] = BETA1 * mean + (1 - BETA1) * direction
            square[:] = BETA2 * square + (1 - BETA2) * direction**2
            table.values[row] += rate * mean / (np.sqrt(square) + EPSILON)
        if name in tables.rate_scales:
            table.values[row] = before + tables.rate_scales[name][row] * (
                table.values[row] - before
            )
    return loss
