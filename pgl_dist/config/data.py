"""The data keys: all that `load_graph` takes."""

from pgl_dist.config.edges import EdgeKeys
from pgl_dist.config.nodes import NodeKeys


class DataKeys(NodeKeys, EdgeKeys):
    """Where a graph and its node data come from."""
