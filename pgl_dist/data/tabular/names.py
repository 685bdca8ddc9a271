"""What people call the columns of their tables. Patterns match a `plain_name`."""

import re

from pgl_dist.data.tabular.table import plain_name

_NODE = "(node|vertex|id|name|index|idx)"


def _end(words: str, neo4j: str) -> re.Pattern[str]:
    """Neo4j writes an end as name:START_ID(Group), where the name and the group are optional."""
    return re.compile(f"({_NODE} )*({words})( ?{_NODE})*|(.* )?{neo4j} id( .*)?")


SOURCE = _end("source|src|from|start|origin|head|subject|sender|u|起点|源", "start")
TARGET = _end(
    "target|tgt|dst|dest|destination|to|end|tail|object|receiver|recipient|v|终点|目标", "end"
)
WEIGHT = re.compile("(edge ?)?(weights?|wt|w)( .*)?|权重")
NODE_ID = re.compile("(node|vertex|n)? ?id|(node|vertex)s?( name| ids| index| idx)?|节点")
LABEL = re.compile(
    "(node )?(labels?|class(es)?|target|y|category|group|community)( id| name)?|标签"
)
PART = re.compile("split|part|partition|set|subset|role|fold")
ROW_INDEX = re.compile("|unnamed 0|index|level 0|index level 0|row( id| number)?")
EDGE_ID = re.compile("(edge|link|row)? ?id|no")
RELATION = re.compile(
    "((edge|link) ?)?(relation(ship)?|rel|predicate|interaction)( ?(type|name|id))?"
    "|((edge|link|e) ?)?type|(event|action|behaviou?r)( type)?|关系"
)
# Columns that describe an edge, and so are no end of it.
ATTRIBUTE = re.compile(
    "(.* )?(time|timestamp|date|year|rating|score|count|amount|value|price|quantity|distance|"
    f"length|duration|cost|since|port)( int| long| float| double| [12ab])?|ts|{RELATION.pattern}"
)

_THING = (
    "user|item|movie|product|customer|author|paper|page|person|protein|gene|account|entity|"
    "follower|followee|followed|following|friend|parent|child|citing|cited|left|right|col|column"
)
_OTHER = re.compile(
    f"({_THING}|{_NODE})( ?{_NODE})*( [12ab])?|.* id|({_THING})s|neighbou?rs?( ids| list)?"
)
THING = re.compile(f"({_THING})( ?{_NODE})*( [12ab])?")

# Words that tell the two ends apart without saying what kind of node stands there.
_ROLE = re.compile(
    f"{SOURCE.pattern}|{TARGET.pattern}|{_NODE}s?|[a-z]|left|right|first|second|row|col|column|"
    "in|out|follow.*|friend.*|neighbou?r.*|parent|child|cit(ing|ed|er)|winner|loser|who|whom|"
    "caller|callee|trust(or|er|ee)|rate[re]|manager|other|contact|home|away|prev.*|next|ref.*"
)


def kind_of(name: str) -> str | None:
    """'movie' for movieId or :END_ID(Movie). None for a name such as source, friend or node2."""
    if group := re.search(r"_ID\((\w+)\)", name):
        return group[1]
    words = [word for word in plain_name(name).split() if not word.isdecimal()]
    words = [re.sub(r"(?<=...)id$", "", word) for word in words if not re.fullmatch(_NODE, word)]
    return None if not words or any(map(_ROLE.fullmatch, words)) else "_".join(words)


def names_type(name: str, node_type: str) -> bool:
    """Whether a column of this name holds that type, as user, userId and User_ID hold `user`."""
    column, kind = (plain_name(one).replace(" ", "") for one in (name, node_type))
    return column in (kind, f"{kind}id")


_SIDES = (
    ("source", "target"), ("src", "dst"), ("src", "dest"), ("source", "destination"),
    ("from", "to"), ("origin", "destination"), ("head", "tail"), ("start", "end"),
    ("1", "2"), ("a", "b"), ("x", "y"),
)  # fmt: skip


def are_twins(first: str, second: str) -> bool:
    """Whether they name one thing at the source and at the target, as src_ip and dst_ip do."""
    ours, theirs = plain_name(first).split(), plain_name(second).split()
    if len(ours) != len(theirs) or len(ours) < 2:
        return False
    differing = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]
    return len(differing) == 1 and differing[0] in _SIDES


def is_column_name(name: str) -> bool:
    patterns = (SOURCE, TARGET, WEIGHT, NODE_ID, LABEL, PART, _OTHER)
    return any(pattern.fullmatch(name) for pattern in patterns)
