"""What people call the columns of their tables. Patterns match a `plain_name`."""

import re

from pgl_dist.data.tabular.patterns import Pattern
from pgl_dist.data.tabular.table import plain_name

_NODE = "(node|vertex|id|name|index|idx)"


def _end(words: str, neo4j: str) -> Pattern:
    """Neo4j writes an end as name:START_ID(Group), where the name and the group are optional."""
    return Pattern(f"({_NODE} )*({words})( ?{_NODE})*|(.* )?{neo4j} id( .*)?")


SOURCE = _end("source|src|from|start|origin|head|subject|sender|u|起点|源", "start")
TARGET = _end(
    "target|tgt|dst|dest|destination|to|end|tail|object|receiver|recipient|v|终点|目标", "end"
)
WEIGHT = Pattern("(edge ?)?(weights?|wt|w)( .*)?|权重")
NODE_ID = Pattern("(node|vertex|n)? ?id|(node|vertex)s?( name| ids| index| idx)?|节点")
LABEL = Pattern("(node )?(labels?|class(es)?|target|y|category|group|community)( id| name)?|标签")
PART = Pattern("split|part|partition|set|subset|role|fold")
ROW_INDEX = Pattern("|unnamed 0|index|level 0|index level 0|row( id| number)?")
EDGE_ID = Pattern("(edge|link|row)? ?id|no")
RECORD = Pattern("(transaction|txn?|transfer|trip|ride|flight|call|message)( id| hash)?|hash")
RELATION = Pattern(
    "((edge|link) ?)?(relation(ship)?|rel|predicate|interaction)( ?(type|name|id))?"
    "|((edge|link|e) ?)?type|(event|action|behaviou?r)( type)?|关系"
)
RATING = Pattern(
    "((user|review|star|book|movie|item|product|my|overall) )?(ratings?|stars)( value| score)?"
    "( int| float)?|(is )?(dis)?liked|thumbs?( up| down)?|voted up|is recommended|评分"
)
# These are ratings only in a log of users and items, and only if their values fit a scale.
OPINION = Pattern(
    "(review|user) (score|grade|rate|vote)|vote|overall|feedback|sentiment|preference|"
    "(is )?(dis)?like|recommended|label|reaction|bewertung|(calific|valor)aci[oó]n|"
    r"(?!.*\b(avg|average|mean|count|total|num|imdb|content|age|id)\b)(.* )?(rating|stars?)( .*)?"
)
SCORE = Pattern("score|grade|rate")  # as often a count or a strength
# Columns that describe an edge, and so are no end of it.
ATTRIBUTE = Pattern(
    "(.* )?(time|timestamp|date|day|year|season|rating|score|count|amount|value|price|quantity|qty|"
    "distance|length|duration|cost|since|port)( int| long| float| double| [12ab])?|ts|"
    f"{RELATION.pattern}|{WEIGHT.pattern}|{RATING.pattern}"
)

_USER = Pattern(
    "(user(name)?|uid|customer|cust|client|buyer|shopper|member|visitor|viewer|reader|listener|"
    "reviewer|subscriber|player|student|person|author)s?|用户"
)
_ITEM = Pattern(
    "(item|iid|product|goods|sku|asin|isbn|stock|article|movie|film|video|anime|book|song|track|"
    "artist|album|game|app|course|recipe|business|restaurant|hotel|paper|page|post)s?|商品|物品"
)
_THING = Pattern(
    f"{_USER.pattern}|{_ITEM.pattern}|(protein|gene|account|entity|drug|disease|node|vertex)s?"
)
# Words that tell the two ends apart without saying what kind of node stands there.
_ROLE = Pattern(
    f"{SOURCE.pattern}|{TARGET.pattern}|left|right|first|second|col|column|follow(er|ee|ed|ing|s)|"
    "friends?|neighbou?rs?|parent|child|cit(ing|ed|er)|winner|loser|who|whom|call(er|ee)|"
    "knows|pay(er|ee)|trust(or|er|ee)|rate[re]e?|manager|supervisor|boss|contact|home|away|orig|peer"
)
_ROLE_PAIR = Pattern(
    r"(?!employ)(\w{3,})(er|or|ing) \1(ee|ed)|(pre|up|pu|hyper|ex|in|sub)(\w*) "
    r"(post|down|do|hypo|im|out|super)\5|lender borrower|debtor creditor|predator prey|bait prey|"
    r"pickup\w* dropoff\w*|departure\w* arrival\w*|attacker defender|white black|ego alter|"
    "advisor student|(tf|regulator) gene|word context|owner subsidiary|husband wife|von nach|"
    "origen? destino|origem destino|emisor receptor|de (a|para)"
)
_MODIFIER = Pattern(
    "[a-z]|row|in|out|other|prev.*|next|ref(erence|erenced|erred|errer)?|related|similar|linked|"
    "also|(out|in|back)?links?|opponent|rival|partner|spouse|sibling|collaborator|colleague|"
    "subordinate|dependenc(y|ies)|depends|synonym|antonym|retweete[rd]|mention(ed|s)?|replie[rd]|"
    "predecessor|successor|ancestor|descendant|prerequisite|citations?|cites|references|interactor"
)
_ID_WORD = Pattern("ids?|name|index|idx|code|no|number|key|list|token")


def stem(name: str) -> list[str]:
    """The words that say what a column holds: ['movie'] for movieId, movieid and Movie name."""
    words = [word for word in plain_name(name).split() if not _ID_WORD.fullmatch(word)]
    bare = [word.removesuffix("id") for word in words]
    return [short if _is_known(short) else word for word, short in zip(words, bare, strict=True)]


def _is_known(word: str) -> bool:
    return len(word) > 1 and bool(_THING.fullmatch(word) or _ROLE.fullmatch(word))


def names_nodes(name: str) -> bool:
    """Whether people name a column of nodes so, as with user_id, gene 2 or follower."""
    words = [word for word in stem(name) if len(word) > 1 and not word.isdecimal()]
    return bool(words) and _is_known(words[-1])


def side_of(name: str) -> str | None:
    """'user' for a name such as customerId, and 'item' for one such as sku."""
    last = "".join(stem(name)[-1:])
    if _USER.fullmatch(last):
        return "user"
    return "item" if _ITEM.fullmatch(last) else None


def two_kinds(source: str, target: str) -> list[str] | None:
    """['user', 'movie'] for userId and movieId. None for follower and followee, or id1 and id2."""
    kinds = [_kind_of(source), _kind_of(target)]
    if [source, target] == ["u", "i"]:
        return ["user", "item"]
    if not all(kinds) and {side_of(source), side_of(target)} == {"user", "item"}:
        return [stem(source)[-1], stem(target)[-1]]  # as in from_user,to_item
    if not (stem(source) and stem(target)) and (side_of(source) or side_of(target)):
        kinds = [kind or "node" for kind in kinds]  # as in id,movie_id
    if _are_roles(*kinds):
        return None
    shorter, longer = sorted(kinds, key=len)
    return kinds if shorter and not longer.endswith(shorter) else None


def _are_roles(source: str, target: str) -> bool:
    """Whether the words are two parts that one kind of node plays, as inviter and invitee are."""
    return any(_ROLE_PAIR.fullmatch(pair) for pair in (f"{source} {target}", f"{target} {source}"))


def _kind_of(name: str) -> str:
    if group := re.search(r"_ID\((\w+)\)", name):  # Neo4j's :END_ID(Movie)
        return group[1]
    words = [word for word in stem(name) if not word.isdecimal() and word not in ("node", "vertex")]
    is_role = any(_ROLE.fullmatch(word) or _MODIFIER.fullmatch(word) for word in words)
    return "" if is_role and words != ["uid"] else "_".join(words)


def names_type(name: str, node_type: str) -> bool:
    """Whether a column of this name holds that type, as user, userId and User_ID hold `user`."""
    kind = plain_name(node_type).replace(" ", "")
    return "".join(stem(name)) in (kind, f"{kind}s", f"{kind}id") or _kind_of(name) == node_type


_SIDES = (
    ("source", "target"), ("src", "dst"), ("src", "dest"), ("source", "destination"),
    ("from", "to"), ("origin", "destination"), ("orig", "dest"), ("head", "tail"),
    ("start", "end"), ("sender", "receiver"), ("winner", "loser"), ("follower", "followee"),
    ("parent", "child"), ("citing", "cited"), ("1", "2"), ("a", "b"), ("x", "y"),
)  # fmt: skip


def are_twins(first: str, second: str) -> bool:
    """Whether they name one thing at the source and at the target, as src_ip and dst_ip do."""
    ours, theirs = plain_name(first).split(), plain_name(second).split()
    if len(ours) != len(theirs) or len(ours) < 2:
        return False
    differing = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]
    return len(differing) == 1 and differing[0] in _SIDES


_OTHER = Pattern(
    f"({_THING.pattern}|{_ROLE.pattern}|{_NODE})( ?{_NODE})*( [12ab])?|.* id|[a-z] name|"
    "neighbou?rs?( ids| list)"
)


def is_column_name(name: str) -> bool:
    patterns = (SOURCE, TARGET, WEIGHT, RATING, NODE_ID, LABEL, PART, _OTHER)
    return any(pattern.fullmatch(name) for pattern in patterns)
