"""GraphML and GML, read by NetworkX."""

import re
import warnings
from pathlib import Path

from pgl_dist.config.data import DataKeys
from pgl_dist.data.damage import reading
from pgl_dist.data.notes import note
from pgl_dist.data.raw import RawGraph
from pgl_dist.data.readers.objects import from_networkx
from pgl_dist.data.tables.source import raw_blocks, read_text


def read_graphml(path: Path, keys: DataKeys) -> RawGraph:
    import networkx as nx

    content = b"".join(raw_blocks(path))  # XML states its own encoding
    with reading(path, "GraphML", nx.NetworkXError, SyntaxError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of attributes without a type, which are read as text
        if b"<!ENTITY" in content.replace(b"\0", b""):
            raise ValueError("it declares entities, which can unpack to any size. Remove them")
        graph = nx.parse_graphml(content)
    return from_networkx(graph, str(path), keys)


def read_gml(path: Path, keys: DataKeys) -> RawGraph:
    import networkx as nx

    # NetworkX takes only ASCII, and repeated edges only in a graph that announces them.
    text = read_text(path, keys.encoding).encode("ascii", "xmlcharrefreplace").decode()
    if not re.search(r"\bmultigraph\s+[01]", text):
        text = re.sub(r"(?m)^\s{0,40}graph\s*\[", r"\g<0> multigraph 1 ", text, count=1)
    with reading(path, "GML", nx.NetworkXError, RecursionError, AttributeError):
        graph = nx.parse_gml(text, label=None)
    names = {node: str(name) for node, name in graph.nodes(data="label") if name is not None}
    if len(set(names.values())) == len(graph):
        graph = nx.relabel_nodes(graph, names)
    elif names:
        note(f"{path}: not every node has a `label` of its own, so nodes go by their `id`.")
    if not any("weight" in data for *_, data in graph.edges(data=True)):
        for *_, data in graph.edges(data=True):  # Newman's files call the weight `value`
            if isinstance(data.get("value"), int | float):
                data["weight"] = data["value"]
    return from_networkx(graph, str(path), keys)
