"""YAML as users mean it: 1e-3 is a number, 010 is ten, and a repeated key is a mistake."""

import re
from pathlib import Path
from typing import Any

import yaml

from pgl_dist.errors import UserError
from pgl_dist.storage.encoding import encoding_of, is_ascii_text

_INT, _FLOAT, _DATE = (f"tag:yaml.org,2002:{name}" for name in ("int", "float", "timestamp"))
MAX_BYTES = 1 << 18
MAX_DEPTH = 20
MAX_VALUES = 20_000  # with each alias counted as what it stands for


class _Loader(yaml.SafeLoader):
    depth = values = 0

    def __init__(self, stream: str) -> None:
        super().__init__(stream)
        self.sizes: dict[int, int] = {}

    def fetch_flow_collection_start(self, token: Any) -> None:
        # The scanner runs ahead of the composer, at a cost that grows with the square of the depth.
        if self.flow_level > MAX_DEPTH:
            raise _too_deep(self.get_mark())
        super().fetch_flow_collection_start(token)

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark, before = self.peek_event().start_mark, self.values
        if self.depth > MAX_DEPTH:
            raise _too_deep(mark)
        alias = self.check_event(yaml.AliasEvent)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        # An alias inside its own anchor has no size yet, and stands for no end of values.
        self.values += self.sizes.get(id(node), MAX_VALUES) if alias else 1
        self.sizes.setdefault(id(node), self.values - before)
        if self.values > MAX_VALUES:
            problem = f"it holds more than {MAX_VALUES:,} values, which is the limit"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for name, _ in node.value:
            if str(name.value) in seen:
                problem = f"the key '{name.value}' is given twice; remove one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=name.start_mark)
            seen.add(str(name.value))
        return super().construct_mapping(node, deep)


def _too_deep(mark: Any) -> yaml.MarkedYAMLError:
    problem = f"it is nested more than {MAX_DEPTH} deep, which is the limit"
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


class _Dumper(yaml.SafeDumper):
    """Quotes any text that the loader would take for a number."""


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag not in (_INT, _FLOAT, _DATE)]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _side in (_Loader, _Dumper):
    _side.add_implicit_resolver(_INT, re.compile(r"[-+]?\d+(_\d+)*$"), list("-+0123456789"))
    _side.add_implicit_resolver(
        _FLOAT, re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"), list("-+.0123456789")
    )
_Loader.add_constructor(_INT, lambda _, node: int(node.value))


def parse_yaml(text: str | bytes, where: str) -> Any:
    if len(text) > MAX_BYTES:
        raise UserError(
            f"{where[:200]}: it is larger than {MAX_BYTES >> 10} KiB, the limit for a config. "
            "Give a data file as dataset=FILE."
        )
    try:
        return yaml.load(text if isinstance(text, str) else _decoded(text), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = str(error.problem)
        if "'\\t'" in problem:
            problem = "it has a tab, where YAML takes only spaces"
        elif "escape" in problem:
            problem += ". Put a path that has backslashes in single quotes"
        raise UserError(f"{where}{line}: not valid YAML: {problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{where}: not valid YAML ({error}). Save it as UTF-8 text.") from None


def _decoded(data: bytes) -> str:
    """A file's text, without the tabs and no-break spaces that editors leave around values."""
    text = data.decode("ascii" if is_ascii_text(data) else encoding_of(data))
    text = re.sub(r"(?m)^( *[\w-]+:)[ \t\xa0]+", r"\1 ", text.removesuffix("\x1a"))
    return re.sub(r"(?<![ \t\xa0])[ \t\xa0]+(?=[#\r\n]|\Z)", _without_tabs, text)


def _without_tabs(blanks: re.Match[str]) -> str:
    return " " * len(blanks[0])


def read_mapping(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            values = parse_yaml(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}.") from None
    if not isinstance(values, dict):
        raise UserError(
            f"{path}: a config is a list of `key: value` lines. "
            "`pgl-dist config deepwalk` prints one to start from. Give a graph as dataset=FILE."
        )
    return values


def read_config_text(path: Path) -> str:
    """The text of a file that `read_mapping` takes."""
    read_mapping(path)
    return _decoded(path.read_bytes())


def format_yaml(values: dict[str, Any]) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
