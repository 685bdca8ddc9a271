"""What people call the columns of their tables. Patterns match a `plain_name`."""

import re

_NODE = "(node|vertex|id|name|index|idx)"


def _end(words: str) -> re.Pattern[str]:
    return re.compile(f"({_NODE} )*({words})( ?{_NODE})*")


SOURCE = _end("source|src|from|start|origin|head|subject|sender|u|起点|源")
TARGET = _end("target|tgt|dst|dest|destination|to|end|tail|object|receiver|recipient|v|终点|目标")
WEIGHT = re.compile("(edge ?)?(weights?|wt|w)( .*)?|权重")
NODE_ID = re.compile("(node|vertex|n)? ?id|(node|vertex)s?( name| ids| index| idx)?|节点")
LABEL = re.compile(
    "(node )?(labels?|class(es)?|target|y|category|group|community)( id| name)?|标签"
)
PART = re.compile("split|part|partition|set|subset|role|fold")
ROW_INDEX = re.compile("|unnamed 0|index|level 0|index level 0|row( id| number)?")
EDGE_ID = re.compile("(edge|link|row)? ?id|no")

_THING = (
    "user|item|movie|product|customer|author|paper|page|person|protein|gene|account|entity|"
    "follower|followee|followed|following|friend|parent|child|citing|cited|left|right|col|column"
)
_OTHER = re.compile(f"({_THING}|{_NODE})( ?{_NODE})*( [12ab])?|.* id")


def is_column_name(name: str) -> bool:
    patterns = (SOURCE, TARGET, WEIGHT, NODE_ID, LABEL, PART, _OTHER)
    return any(pattern.fullmatch(name) for pattern in patterns)
