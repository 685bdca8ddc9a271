"""GraphML, GEXF and GML, read by NetworkX.

Such a file may spell each node in two ways: by an id, and by an attribute such as `name`.
"""

import io
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from pgl_dist.config.data import DataKeys
from pgl_dist.data.damage import reading
from pgl_dist.data.notes import note, warn
from pgl_dist.data.raw import RawGraph, as_ids, coded
from pgl_dist.data.readers.objects import from_networkx
from pgl_dist.data.tabular.source import raw_blocks, read_text
from pgl_dist.errors import UserError, suggestion
from pgl_dist.graph.arrow import to_numbers
from pgl_dist.graph.ids import NodeIds

_NAMESPACE = b'<graphml xmlns="http://graphml.graphdrawing.org/xmlns"'
# Where igraph, Cytoscape and Gephi keep the names that their users know the nodes by.
_NAME_ATTRIBUTES = ("name", "shared name", "label")
# NetworkX would take 1e-05 for three words, and knows NaN and Inf only in capitals.
_GML_VALUE = re.compile(r'"[^"]*"|^[ \t]*#.*|(?<![\w.])(\d+)([eE][-+]?\d+)\b|\b(NaN|Inf)\b', re.M)


def read_graphml(path: Path, keys: DataKeys) -> RawGraph:
    import networkx as nx

    content = re.sub(rb"<graphml(?![^>]*\sxmlns\s*=)", _NAMESPACE, _xml(path), count=1)
    content = _unused_as_text(content, rb"<key\s[^>]*>", rb"attr\.name", rb"attr\.type", keys)
    with reading(path, "GraphML", nx.NetworkXError, SyntaxError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of attributes without a type, which are read as text
        graph = nx.read_graphml(io.BytesIO(content))
    # igraph numbers the nodes n0, n1 and so on, and Cytoscape gives each a serial number, its SUID.
    numbered = all(node == f"n{k}" for k, node in enumerate(graph)) or b'"SUID"' in content
    return _named(graph, path, keys, numbered=numbered)


def read_gexf(path: Path, keys: DataKeys) -> RawGraph:
    import networkx as nx

    # The versions differ in their namespaces, and in nothing that is read here.
    content = re.sub(rb"(www\.)?gexf\.net/1\.[0-3](draft)?", b"www.gexf.net/1.2draft", _xml(path))
    content = _unused_as_text(content, rb"<attribute\s[^>]*>", b"title", b"type", keys)
    with reading(path, "GEXF", nx.NetworkXError, SyntaxError, AttributeError):
        graph = nx.read_gexf(io.BytesIO(content))
    return _named(graph, path, keys, numbered=False)


def read_gml(path: Path, keys: DataKeys) -> RawGraph:
    import networkx as nx

    # NetworkX takes only ASCII, and repeated edges only in a graph that announces them.
    text = read_text(path, keys.encoding).encode("ascii", "xmlcharrefreplace").decode()
    if re.search(r"\d[eE][-+]?\d|NaN|Inf\b", text):
        text = _GML_VALUE.sub(_gml_value, text)
    if not re.search(r"\bmultigraph\s+[01]", text):
        text = re.sub(r"(?m)^\s{0,40}graph\s*\[", r"\g<0> multigraph 1 ", text, count=1)
    with reading(path, "GML", nx.NetworkXError, RecursionError, AttributeError):
        graph = nx.parse_gml(text, label=None)
    if not any("weight" in data for *_, data in graph.edges(data=True)):
        for *_, data in graph.edges(data=True):  # Newman's files call the weight `value`
            if isinstance(data.get("value"), int | float):
                data["weight"] = data["value"]
    if keys.id_attribute is None:
        if _names(graph, "label"):
            return _named(graph, path, keys.changed(id_attribute="label"), numbered=False)
        if any(label is not None for _, label in graph.nodes(data="label")):
            note(f"{path}: not every node has a `label` of its own, so nodes go by their `id`.")
    return _named(graph, path, keys, numbered=bool(re.match(r'\s*Creator\s+"(igraph|Cyto)', text)))


def _gml_value(found: re.Match[str]) -> str:
    digits, exponent, special = found.groups()
    if digits:
        return f"{digits}.0{exponent}"
    return special.upper() if special else found[0]


def _xml(path: Path) -> bytes:
    """As bytes, since XML states its own encoding."""
    content = b"".join(raw_blocks(path))
    if b"<!ENTITY" in content.replace(b"\0", b""):
        raise UserError(f"{path}: it declares entities, which can unpack to any size. Remove them.")
    return content


def _unused_as_text(content: bytes, tag: bytes, name: bytes, kind: bytes, keys: DataKeys) -> bytes:
    """Declares attributes that are not read as strings, so that no value of theirs is at fault."""
    used = {str(one).encode() for one in ("weight", keys.label_column)}

    def declare(found: re.Match[bytes]) -> bytes:
        title = re.search(rb"\s%s\s*=\s*(['\"])(.*?)\1" % name, found[0])
        if title and title[2] in used:
            return found[0]
        return re.sub(rb"(\s%s\s*=\s*)(['\"]).*?\2" % kind, rb'\1"string"', found[0])

    return re.sub(tag, declare, content)


def _names(graph: Any, attribute: str) -> dict[Any, str] | None:
    """Each node's value of an attribute, if every node has one of its own."""
    values = graph.nodes(data=attribute)
    names = {node: str(name) for node, name in values if name is not None and name != ""}
    return names if len(set(names.values())) == len(graph) else None


def _named(graph: Any, path: Path, keys: DataKeys, *, numbered: bool) -> RawGraph:
    """`numbered` says that the program which wrote the file has made the ids up."""
    import networkx as nx

    if (attribute := keys.id_attribute) is None:
        spellings = {name: _names(graph, name) for name in _NAME_ATTRIBUTES}
        other_ids = {k: list(names.values()) for k, names in spellings.items() if names}
        raw = from_networkx(graph, str(path), keys)
        return replace(raw, other_ids=other_ids, made_up_ids=numbered)
    if names := _names(graph, attribute):
        graph = nx.relabel_nodes(graph, names)
    elif attribute != "id":
        known = sorted({str(name) for _, data in graph.nodes(data=True) for name in data})
        raise UserError(
            f"{path}: id_attribute={attribute} needs that attribute on every node, with another "
            f"value on each.{'' if attribute in known else suggestion(attribute, known)} The "
            f"attributes are: {', '.join(['id', *known])}."
        )
    return from_networkx(graph, str(path), keys)


def spelled_as(raw: RawGraph, wanted: list[pa.Array], where: str) -> RawGraph:
    """Renames the nodes if the node files, whose ids are `wanted`, know them only by a name."""
    if not raw.other_ids:
        return raw
    own = NodeIds(raw.sources.dictionary)
    if _knows_any(own, wanted):
        return raw
    for attribute, names in raw.other_ids.items() if wanted else ():
        if _knows_any(NodeIds(ids := as_ids(names, where)), wanted):
            note(f"{where}: nodes go by their attribute '{attribute}', as in the node files.")
            sources, targets = (
                coded(to_numbers(e.indices), ids) for e in (raw.sources, raw.targets)
            )
            labels = raw.labels and replace(raw.labels, ids=coded(own.rows_of(raw.labels.ids), ids))
            return replace(raw, sources=sources, targets=targets, labels=labels)
    attribute, names = next(iter(raw.other_ids.items()))
    if raw.made_up_ids and names != list(own):
        warn(
            f"{where}: nodes go by ids such as '{own[0]}'. Set id_attribute={attribute} to call "
            f"them by names such as '{names[0]}', or id_attribute=id to keep the ids."
        )
    return raw


def _knows_any(ids: NodeIds, wanted: list[pa.Array]) -> bool:
    return any((ids.rows_of(some) >= 0).any() for some in wanted)
