"""The model in dense float64 NumPy, and small graphs to try it on."""

import numpy as np

from pgl_dist.distributed.group import Group
from pgl_dist.graph.graph import build_graph
from pgl_dist.graph.ids import NodeIds
from pgl_dist.models.gnn.keys import GnnKeys
from pgl_dist.models.gnn.model import BuiltInModel
from pgl_dist.models.gnn.network import Network


def awkward_graph(nodes=23, weighted=True, directed=True):
    """It has a loop, a node with no arcs and, if weighted, a node whose one arc weighs nothing."""
    random = np.random.default_rng(nodes)
    ends = np.hstack([random.integers(nodes - 2, size=(2, 3 * nodes)), [[1, 0], [1, nodes - 2]]])
    weights = np.append(random.uniform(0.2, 3, 3 * nodes + 1), 0) if weighted else None
    return build_graph(NodeIds.counting(nodes), *ends, weights, directed=directed)


def make_model(ops, in_size, out_size, **keys):
    config = GnnKeys(**{"trainer": "full_graph", "dropout": 0.0, "hidden_size": 6, **keys})
    net = BuiltInModel(config, in_size, out_size, ops, Group("cpu"))
    model = Network(net, config, in_size, out_size, ops)
    random = np.random.default_rng(1)
    for weight in model.parameters():  # so that no bias is 0 and no gain is 1
        weight.set_value(weight.numpy() + random.normal(0, 0.1, weight.shape).astype(np.float32))
    return model


def reference_logits(config, weights, graph, x):
    """As in training, without dropout."""
    arcs, present = np.zeros((2, graph.num_nodes, graph.num_nodes))  # [destination, source]
    ends = graph.neighbors, np.repeat(graph.nodes, graph.outdegree())
    arcs[ends], present[ends] = 1 if graph.weights is None else graph.weights, 1
    arcs /= config.unit
    for index in range(config.num_layers):
        own = {
            name.split(".")[2]: w for name, w in weights.items() if int(name.split(".")[1]) == index
        }
        last, before = index == config.num_layers - 1, x
        if index >= config.graph_layers:
            x = x @ own["weight"]
        else:
            x = _aggregate(config, own, arcs, present > 0, x, last)
        x = x + own.get("bias", 0)
        if last:
            return x
        if config.norm != "none":
            axis = int(config.norm == "layer")
            x = (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)
            x = x * own["gain"] + own["shift"]
        skips = config.skip_connection and index == config.num_layers - 2
        x = np.hstack([x, x.clip(0)]) if skips else x.clip(0)
        x = x + before if config.residual and index else x


def _aggregate(config, own, arcs, present, x, last):
    looped = arcs + np.eye(len(arcs))
    if config.model == "gcn":
        summed = looped / np.sqrt(np.outer(looped.sum(1), looped.sum(0))) @ x
        return (np.hstack([x, summed]) if config.residual else summed) @ own["weight"]
    if config.model == "gat":
        heads = []
        pieces = np.split(x @ own["weight"], config.heads or 1, axis=1)
        for z, attention in zip(pieces, np.split(own["attention"], len(pieces)), strict=True):
            logits = z @ attention[:, 0] + (z @ attention[:, 1])[:, None]
            shares = looped * np.exp(np.maximum(logits, 0.2 * logits))
            heads.append(shares / shares.sum(1, keepdims=True) @ z)
        out = np.mean(heads, axis=0) if last else np.hstack(heads)
        return out + x @ own["own_weight"] if config.residual else out
    if config.aggregator == "gcn":
        return looped / looped.sum(1, keepdims=True) @ x @ own["weight"]
    if config.aggregator == "pool":
        messages = (x @ own["pool_weight"] + own["pool_bias"]).clip(0)
        pooled = np.max(arcs[:, :, None] * messages, axis=1, where=present[:, :, None], initial=0)
        return x @ own["weight"] + pooled @ own["neighbor_weight"]
    return np.hstack([x, arcs / arcs.sum(1, keepdims=True).clip(1e-30) @ x]) @ own["weight"]
